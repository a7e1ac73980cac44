"""Each kind of memory is counted once, when it is really taken and really given back."""

from tests.preload.case import NOTHING, PATTERN, PreloadTestCase, in_use, phases_in_use
from tests.support import KIB, MIB, Counts

PAGE = 2 * MIB


def host_bytes(run):
    process = run.process()
    return process["pinned_host_live_bytes"], process["pinned_host_peak_bytes"]


class Kinds(PreloadTestCase):
    """Each test runs through every build of the runtime, and through the driver."""

    def on_runtimes(self, scenario):
        return self.play_each(self.on_each_runtime("runtime_memory"), scenario)

    def everywhere(self, scenario):
        drivers = ["driver_memory", "driver_memory.per_thread"]
        return self.play_each(self.on_each_runtime("runtime_memory") + drivers, scenario)

    def assert_all(self, runs, expected):
        for run in runs:
            self.assert_counts(run, expected)

    def assert_pitched(self, runs):
        for run in runs:
            self.assertGreater(run.facts["pitch"], 1000)
            size = run.facts["pitch"] * 300
            self.assert_counts(run, Counts(1, 0, size, size))

    def assert_on_host(self, runs):
        for run in runs:
            self.assert_counts(run, NOTHING)
            self.assertEqual(host_bytes(run), (PATTERN.live_bytes, PATTERN.peak_bytes), run)

    def test_managed(self):
        self.assert_all(self.everywhere("managed"), PATTERN)

    def test_stream_ordered(self):
        self.assert_all(self.everywhere("stream_ordered"), PATTERN)

    def test_pool_memory_given_back_by_a_plain_free(self):
        self.assert_all(self.everywhere("named_pool"), PATTERN)

    def test_array(self):
        self.assert_all(self.everywhere("array"), PATTERN)

    def test_3d_array(self):
        self.assert_all(self.everywhere("array_3d"), PATTERN)

    def test_mipmapped_array_is_the_sum_of_its_levels(self):
        self.assert_all(self.everywhere("mipmapped"), Counts(1, 1, 0, 4 * MIB + MIB + 256 * KIB))

    def test_pitched_is_the_returned_pitch_times_the_height(self):
        self.assert_pitched(self.everywhere("pitched"))

    def test_pitched_3d(self):
        self.assert_pitched(self.on_runtimes("pitched_3d"))

    def test_pinned_host_memory_is_not_device_memory(self):
        self.assert_on_host(self.everywhere("malloc_host") + self.everywhere("host_alloc"))

    def test_registered_host_memory(self):
        self.assert_on_host(self.everywhere("host_register"))

    def test_no_bytes_and_null_pointers_count_for_nothing(self):
        self.assert_all(self.on_runtimes("nothing"), NOTHING)

    def test_device_reset_frees_device_and_pinned_memory(self):
        for run in self.on_runtimes("reset"):
            self.assert_counts(run, Counts(4, 3, 2 * MIB, 8 * MIB))
            self.assertEqual(host_bytes(run), (0, MIB), run)

    def test_graph_memory_through_the_runtime(self):
        for run in self.on_runtimes("graph"):
            reserved = run.facts["reserved"]
            self.assertGreaterEqual(reserved, 64 * MIB)
            self.assertEqual(run.counts(), Counts(0, 0, reserved, reserved), run)


class Contexts(PreloadTestCase):
    def check(self, scenario, expected):
        self.assert_counts(self.play("driver_memory", scenario), expected)

    def test_a_refused_allocation_or_free_changes_nothing(self):
        self.check("refused_calls", Counts(1, 0, 4 * MIB, 4 * MIB))

    def test_destroying_a_context_frees_only_its_own_memory(self):
        self.check("context_destroyed", Counts(3, 2, MIB, 7 * MIB))

    def test_a_release_that_is_not_the_last_frees_nothing(self):
        self.check("one_of_two_releases", Counts(1, 0, MIB, MIB))

    def test_the_last_release_frees_everything(self):
        self.check("last_release", Counts(1, 1, 0, MIB))

    def test_pool_and_virtual_memory_survive_a_reset(self):
        self.check("reset_with_survivors", Counts(4, 2, 12 * MIB, 15 * MIB))

    def test_memory_opened_from_another_process_counts_only_there(self):
        run = self.play("driver_memory", "shared_with_another_process")
        self.assert_counts(run, Counts(1, 0, 8 * MIB, 8 * MIB))
        self.assert_counts(run, Counts(1, 0, MIB, MIB), run.facts["importer"])


class VirtualMemory(PreloadTestCase):
    def check(self, scenario, *, created, freed, peak):
        run = self.play("virtual_memory", scenario)
        self.assert_counts(run, Counts(created, freed, (created - freed) * PAGE, peak * PAGE))
        return run

    def test_addresses_are_not_memory(self):
        self.check("addresses_only", created=0, freed=0, peak=0)

    def test_memory_is_taken_at_create_not_at_map(self):
        self.check("never_mapped", created=2, freed=1, peak=2)

    def test_create_needs_no_context(self):
        self.check("no_context", created=1, freed=0, peak=1)

    def test_memory_released_while_mapped_stays(self):
        self.check("released_while_mapped", created=100, freed=0, peak=100)

    def test_one_unmap_frees_every_mapping_in_its_range(self):
        self.check("one_unmap_over_several", created=4, freed=3, peak=4)

    def test_unmapped_memory_stays_while_its_handle_is_held(self):
        self.check("unmapped_but_held", created=1, freed=0, peak=1)

    def test_memory_mapped_twice_counts_once_and_outlives_one_unmap(self):
        self.check("one_of_two_aliases_unmapped", created=1, freed=0, peak=1)

    def test_a_retained_handle_keeps_its_memory(self):
        self.check("retained_past_unmap", created=3, freed=2, peak=3)

    def test_releasing_a_retained_handle_frees_its_memory(self):
        self.check("retained_then_released", created=3, freed=3, peak=3)

    def test_retain_release_unmap_release(self):
        self.check("freed_as_nccl_does", created=1, freed=1, peak=1)

    def test_new_memory_at_an_old_address(self):
        self.check("paused_and_resumed", created=2, freed=1, peak=1)

    def test_an_import_takes_and_frees_nothing(self):
        self.check("imported", created=1, freed=0, peak=1)

    def test_memory_created_on_the_host_is_host_memory(self):
        run = self.check("on_the_host", created=0, freed=0, peak=0)
        self.assertEqual(host_bytes(run), (PAGE, PAGE))


class Pools(PreloadTestCase):
    def check(self, scenario):
        """Returns the device's cached bytes, once they are seen to agree with the pool's."""
        run = self.play("pools", scenario)
        self.assert_counts(run, Counts(2, 1, 32 * MIB, 288 * MIB))
        device = self.only_device(run, "end")
        self.assertEqual(in_use(device), 32 * MIB)
        self.assertEqual(device["cached_bytes"], run.facts["reserved"] - 32 * MIB)
        return device["cached_bytes"]

    def test_what_a_pool_keeps_is_cached(self):
        self.assertGreaterEqual(self.check("kept"), 256 * MIB)

    def test_a_trim_empties_the_cache(self):
        self.assertLess(self.check("trimmed"), 256 * MIB)

    def test_a_release_at_a_synchronise_is_noticed_at_the_next_query(self):
        self.assertLess(self.check("released_at_synchronise"), 256 * MIB)


class Graphs(PreloadTestCase):
    def runs(self, scenario):
        return self.play_each(["graphs", "graphs.per_thread"], scenario)

    def assert_reserved(self, scenario):
        for run in self.runs(scenario):
            reserved = run.facts["reserved"]
            self.assertGreaterEqual(reserved, 64 * MIB)
            self.assertEqual(run.counts(), Counts(0, 0, reserved, reserved), run)
            self.assertEqual(phases_in_use(self.only_device(run, "end")), {"cuda_graphs": reserved})

    def test_a_captured_allocation_takes_nothing(self):
        for run in self.runs("never_launched"):
            self.assert_counts(run, NOTHING)

    def test_upload_takes_the_memory(self):
        self.assert_reserved("uploaded")

    def test_launches_take_the_memory_once_and_it_outlives_the_graph(self):
        self.assert_reserved("launched_and_destroyed")

    def test_a_graph_built_from_nodes_keeps_its_memory_after_a_plain_free(self):
        self.assert_reserved("built_from_nodes")

    def test_a_trim_gives_graph_memory_back(self):
        for run in self.runs("trimmed"):
            self.assertEqual(run.counts(), Counts(0, 0, 0, run.facts["reserved"]), run)

    def test_only_memory_taken_during_a_capture_belongs_to_graphs(self):
        for run in self.runs("plain_allocation_in_capture"):
            self.assert_counts(run, Counts(3, 0, 14 * MIB, 14 * MIB))
            phases = phases_in_use(self.only_device(run))
            self.assertEqual(phases, {"cuda_graphs": 8 * MIB, "unknown": 6 * MIB}, run)

    def test_hooks_spoil_neither_a_capture_nor_the_threads_capture_mode(self):
        for run in self.runs("busy_capture"):
            self.assert_counts(run, Counts(3, 0, 8 * MIB, 8 * MIB))
