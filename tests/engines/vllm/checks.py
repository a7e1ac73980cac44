"""Compares the report with vLLM's own log, for a live run or a recorded one.

A class here is the checks of one scenario. A test case adds `folder`, as Scenario.run left it.
"""

import functools
import json
import re
from datetime import datetime, timedelta

from tests.engines import harness
from tests.engines.vllm.launch import TIME_FORMAT
from tests.engines.vllm.scenarios import FRACTION, HEALTHY, SCENARIOS, TROUBLED
from tests.support import GIB, MIB, analyze, json_report

UNITS = {"MiB": MIB, "GiB": GIB}
ROUNDING_BYTES = GIB / 200
WEIGHTS = ("vision_weights", "llm_weights", "weights")


@functools.cache
def _report(folder, at):
    return json_report(folder / "traces", *(["--at", at] if at else []))


def _total(device, *phases):
    return sum(device["phases"].get(phase, 0) for phase in phases or device["phases"])


class Case:
    @property
    def scenario(self):
        return SCENARIOS[self.name]

    @property
    def client(self):
        return json.loads((self.folder / "client.json").read_text())

    @property
    def log(self):
        return (self.folder / "vllm.log").read_text()

    def report(self, at=None):
        return _report(self.folder, at)


class Serves(Case):
    def devices(self, at):
        """The GPUs in the order of their ranks; `at` may name a moment that the client noted."""
        devices = self.report(self.client.get(at, at))["devices"]
        self.assertEqual(len(devices), self.scenario.ranks)
        return sorted(devices, key=lambda device: device["ordinal"])

    def logged_bytes(self, pattern, rank):
        """The GiB in a rank's last such line. What vLLM logs only once holds for every rank."""
        lines = [line for line in self.log.splitlines() if re.search(pattern, line)]
        own = [line for line in lines if f"Worker_TP{rank} " in line] or lines
        self.assertTrue(own, f"vLLM did not log {pattern}")
        return round(float(re.search(pattern + r" ?([\d.]+) ?GiB", own[-1])[1]) * GIB)

    def assert_holds_the_model(self, at):
        """vLLM's figure includes the tables and buffers that the model makes. Each rank has all."""
        moment = self.client[at]
        stacks = analyze("export", "--to", "folded", "--at", moment, self.folder / "traces").stdout
        buffers = re.findall(r";workspace;.*;initialize_model .* (\d+)$", stacks, re.MULTILINE)
        buffer_bytes = sum(map(int, buffers)) // self.scenario.ranks
        for rank, device in enumerate(self.devices(at)):
            logged = self.logged_bytes("Model loading took", rank)
            self.assert_within_one_percent(_total(device, *WEIGHTS) + buffer_bytes, logged)

    def assert_holds_the_tower(self, at):
        tower_bytes = self.scenario.model.vision_bytes(self.scenario.ranks)
        for device in self.devices(at):
            self.assert_within_one_percent(_total(device, "vision_weights"), tower_bytes)

    def assert_holds_the_kv_cache(self, at):
        # Where the cache is sized again after warm-up, "available" is only its upper bound.
        extended = r"Extended KV cache to \d+ blocks \("
        pattern = extended if re.search(extended, self.log) else "Available KV cache memory:"
        for rank, device in enumerate(self.devices(at)):
            logged = self.logged_bytes(pattern, rank)
            self.assert_within_one_percent(_total(device, "kv_cache"), logged)

    def test_request_is_answered(self):
        status, body = self.client["reply"]
        self.assertEqual(status, 200, body)
        self.assertGreater(json.loads(body)["usage"]["completion_tokens"], 0)

    def test_outcome(self):
        self.assertEqual(self.report()["outcome"], "ok")
        self.assertIn(harness.causes(self.report()), ([], ["kv-preallocation"]))
        self.assertTrue(self.report()["complete"], self.report()["notes"])

    def test_weights(self):
        self.assert_holds_the_model("ready")

    def test_vision_weights(self):
        self.assert_holds_the_tower("ready")

    def test_kv_cache(self):
        self.assert_holds_the_kv_cache("ready")

    def test_activation_peak(self):
        for rank, device in enumerate(self.devices("ready")):
            (profile,) = [stage for stage in device["stages"] if stage["stage"] == "profile"]
            before = datetime.strptime(profile["start"], TIME_FORMAT) - timedelta(milliseconds=1)
            loaded = self.devices(before.strftime(TIME_FORMAT))[rank]
            logged = self.logged_bytes("torch peak memory increase:", rank)
            # The profile's first segment may come that much before its first tensor.
            lasting = _total(loaded) - _total(loaded, "vision_activations", "llm_activations")
            self.assert_within_one_percent(profile["peak_bytes"] - lasting, logged)

    def test_little_is_unknown_or_unsplit(self):
        for at in ("ready", "peak"):
            for device in self.devices(at):
                vague = _total(device, "unknown", "weights", "activations")
                self.assertLess(vague / _total(device), 0.01, device["phases"])


class ServesOnTwoRanks(Serves):
    def test_workers_have_their_ranks(self):
        logged = {int(pid): int(rank) for rank, pid in re.findall(r"_TP(\d) pid=(\d+)", self.log)}
        ranks = {process["pid"]: process["rank"] for process in self.report()["processes"]}
        self.assertEqual(sorted(logged.values()), [0, 1])
        self.assertEqual({pid: ranks[pid] for pid in logged}, logged)

    def test_communication_buffers_are_seen(self):
        for device in self.devices("ready"):
            self.assertGreater(_total(device, "communication"), 0)


class GoesWrong(Case):
    def test_outcome_and_findings(self):
        report = self.report()
        self.assertEqual(report["outcome"], self.scenario.outcome, self.log)
        self.assertEqual(harness.causes(report), list(self.scenario.findings))

    def test_first_fix_is_in_vllms_spelling(self):
        fix = harness.first_fix(self.report())
        self.assertEqual((fix["args"] or [None])[0], self.scenario.setting)


class FailsInTheEncoder(GoesWrong):
    def test_large_request_fails(self):
        self.assertEqual(self.client["large_reply"][0], 500)

    def test_failure_is_the_one_that_its_rank_logged(self):
        failure = self.report()["failure"]
        worker = rf"Worker_TP{failure['rank']} pid={failure['pid']}\)"
        logged = re.search(worker + r".*Tried to allocate ([\d.]+) ([MG]iB)", self.log)
        self.assertTrue(logged, failure)
        self.assert_within_one_percent(
            failure["requested_bytes"], round(float(logged[1]) * UNITS[logged[2]])
        )

    def test_failure_is_in_the_encoder_while_serving(self):
        failure = self.report()["failure"]
        self.assertEqual((failure["phase"], failure["stage"]), ("vision_activations", "serve"))


class CapturesGraphs(Serves):
    def test_graphs_have_their_own_phase(self):
        # vLLM logs the fall in free memory, which also holds what its trial runs left cached.
        (device,) = self.devices("ready")
        graph_bytes = _total(device, "cuda_graphs")
        logged = self.logged_bytes(r"Graph capturing finished in \d+ secs, took", 0)
        print(f"[{graph_bytes:,} of {logged:,}]", end=" ")
        self.assertGreater(graph_bytes, logged / 2)
        self.assertLessEqual(graph_bytes, logged + ROUNDING_BYTES)


class SleepsAndWakes(Serves):
    def test_sleep_frees_what_vllm_says(self):
        (ready,), (asleep,) = self.devices("ready"), self.devices("asleep")
        freed = asleep["free_bytes"] - ready["free_bytes"]
        self.assert_within_one_percent(freed, self.logged_bytes("Sleep mode freed", 0))
        self.assertEqual(_total(asleep, "kv_cache", "vision_weights"), 0)

    def test_phases_carry_over(self):
        self.assert_holds_the_model("awake")
        self.assert_holds_the_tower("awake")
        self.assert_holds_the_kv_cache("awake")


class ServesText(Serves):
    def test_vision_weights(self):
        for at in ("ready", "peak"):
            (device,) = self.devices(at)
            self.assertEqual(_total(device, "vision_weights", "vision_activations"), 0)


class IsSetInPython(Case):
    def test_the_fraction_is_inferred_and_its_fix_is_in_python(self):
        self.assertEqual(self.client["tokens"], 4)
        (row,) = [row for row in self.report()["settings"] if row["name"] == FRACTION]
        wanted = self.scenario.keywords["gpu_memory_utilization"]
        self.assertEqual(row["source"], "inferred")
        self.assertAlmostEqual(float(row["value"]), wanted, delta=0.011)
        self.assertIn("gpu_memory_utilization=", harness.first_fix(self.report())["text"])


CHECKS = {
    **dict.fromkeys(HEALTHY, Serves),
    **dict.fromkeys(TROUBLED, GoesWrong),
    **dict.fromkeys(("large-image", "l40s-video"), FailsInTheEncoder),
    "two-ranks": ServesOnTwoRanks,
    "graphs": CapturesGraphs,
    "gemma3-sleep": SleepsAndWakes,
    "sleep": SleepsAndWakes,
    "a100-full": IsSetInPython,
    "text": ServesText,
}


def title(version, name):
    return re.sub(r"\W", "_", f"V{version}-{name}")


def make_cases(runs, base, *more):
    """A test class for each (version, scenario's name), by its title: V0_10_2_two_ranks."""
    cases = {}
    for version, name in runs:
        members = {"version": version, "name": name, "__module__": base.__module__}
        cases[title(version, name)] = type(
            title(version, name), (CHECKS[name], *more, base), members
        )
    return cases
