"""PyTorch's CUDA graphs, its other allocators and its profiler, against its own counters."""

from tests.engines import harness
from tests.engines.transformers.environment import ENGINE, HERE, prepare


def run_modes(scenario, allocator=None):
    python, env = prepare()
    env = {**env, "PYTORCH_ALLOC_CONF": allocator}
    run = harness.run_engine(ENGINE, scenario, [python, HERE / "modes.py"], gpus="8GiB", env=env)
    if run.status != 0:
        raise AssertionError(run.stderr)
    return run


class NativeAllocator(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = run_modes("cuda-graph")

    def test_small_integer_tensors_hold_true_values(self):
        expected = sum(even * even for even in range(2, 11, 2))
        self.assertEqual(self.engine.facts["sum_of_repeated_evens"], expected)

    def test_an_expanded_mask_selects_the_true_number_of_elements(self):
        self.assertEqual(self.engine.facts["selected"], 3 << 20)

    def test_a_graphs_segments_stay_its_own_after_their_tensors_are_freed(self):
        reported = harness.phases(self.engine.report(at="peak")).get("cuda_graphs", 0)
        self.assert_within_one_percent(reported, self.engine.facts["graph_bytes"])


class AsyncBackend(harness.EngineTestCase):
    def test_peak_equals_max_memory_allocated(self):
        run = run_modes("async-backend", "backend:cudaMallocAsync")
        self.assertEqual(run.process()["peak_bytes"], run.facts["max_memory_allocated"])
        self.assertEqual(run.counts(), run.booked_counts())


class ExpandableSegments(harness.EngineTestCase):
    def test_a_kernel_launch_makes_the_context_and_a_tensor_does_not(self):
        python, env = prepare()
        env = {**env, "PYTORCH_ALLOC_CONF": "expandable_segments:True"}
        command = [python, HERE / "first_context.py"]
        run = harness.run_engine(ENGINE, "first-context", command, gpus="2GiB", env=env)
        self.assertEqual(run.facts, {"after_tensor": 0, "status": 0, "after_launch": 1}, run.stderr)


class Profiler(harness.EngineTestCase):
    def test_it_still_gets_its_memory_events(self):
        python, env = prepare()
        run = harness.run_engine(
            ENGINE, "profiler", [python, HERE / "profiled.py"], gpus="8GiB", env=env
        )
        self.assertEqual(run.facts, {"allocated": 7 << 20, "freed": 7 << 20}, run.stderr)
        self.assertEqual(run.process()["tensors"], 4)
