"""Memory goes to the right GPU, and each GPU's figures agree with the driver's."""

from tests.preload.case import PreloadTestCase, in_use
from tests.sim.books import CONTEXT_BYTES
from tests.support import GIB, MIB


class TwoDevices(PreloadTestCase):
    gpus = "8GiB,12GiB"

    def check(self, scenario):
        run = self.play("devices", scenario)
        self.assertEqual([usage.live_bytes for usage in run.books().devices], [2 * MIB, 32 * MIB])
        used = {device["total_bytes"]: in_use(device) for device in run.report("end")["devices"]}
        self.assertEqual(used, {8 * GIB: 2 * MIB, 12 * GIB: 32 * MIB})
        return run

    def test_plain_memory_is_on_the_current_device(self):
        devices = self.check("current_context").report()["devices"]
        self.assertEqual(len({device["uuid"] for device in devices}), 2)
        for device in devices:
            self.assertIn("simulated", device["name"].lower())

    def test_stream_ordered_memory_is_on_the_streams_device(self):
        self.check("stream_of_other_device")

    def test_pool_memory_is_on_the_pools_device(self):
        self.check("pool_of_other_device")
        self.check("default_pool_of_other_device")

    def test_created_memory_is_where_its_properties_say(self):
        self.check("physical_on_other_device")

    def test_a_free_finds_its_device(self):
        self.check("freed_from_other_device")

    def test_a_reset_spares_the_other_device(self):
        self.check("other_device_reset")

    def test_a_failure_names_its_device(self):
        run = self.play("endings", "failure_on_second_device", 1, status=1)
        self.assertEqual(run.report()["failure"]["device"], 1)

    def test_ordinals_follow_the_visible_devices(self):
        run = self.play("endings", "failure", 1, status=1, env={"CUDA_VISIBLE_DEVICES": "1"})
        self.assertEqual(run.report()["failure"]["device"], 0)
        self.assertEqual(self.only_device(run)["total_bytes"], 12 * GIB)


class FreeMemory(PreloadTestCase):
    def test_the_context_is_untracked_and_the_rest_is_free(self):
        device = self.only_device(self.play("endings", "no_failure", 0))
        self.assertEqual(device["untracked_bytes"], CONTEXT_BYTES)
        self.assertEqual(device["free_bytes"], 8 * GIB - CONTEXT_BYTES - 64 * MIB)

    def test_the_programs_own_query_reveals_another_process(self):
        shared = {"SIM_BOOKS": self.scratch() / "books"}
        run = self.pause("devices", "free_memory_query", env=shared)
        self.pause("endings", "no_failure", "pause", env={**shared, "LD_PRELOAD": None})
        self.expect_status(run, 0)

        self.assertEqual(run.facts["free"], 8 * GIB - 2 * CONTEXT_BYTES - 66 * MIB)
        self.assertEqual(self.only_device(run, "end")["free_bytes"], run.facts["free"] - 64 * MIB)

    def test_managed_memory_may_exceed_the_device(self):
        device = self.only_device(self.play("devices", "oversubscribed", 10 * 1024))
        self.assertEqual(in_use(device), 10 * GIB)
        self.assertGreaterEqual(device["oversubscribed_bytes"], 2 * GIB)
