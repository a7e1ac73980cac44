"""What the tracer reads in an engine's objects, and that it does no harm, on each interpreter."""

import time
from pathlib import Path

from tests.format import reader
from tests.python.test_facts import Scenes
from tests.python.test_frames import SUPPORTED, FramesTestCase
from tests.report.case import HERE
from tests.support import PATIENCE_S

SCRIPT = Path(__file__).with_name("observed.py")
IMAGE, VIDEO, TEXT = 1, 2, 4
EARLIER, MIXED = 1, 2
NO_CACHE, CONTEXT = 2, 3
SETTINGS = {
    "derived=--gpu-memory-utilization=0.7",
    "given=--gpu-memory-utilization=true",
    "setting=--kv-cache-memory-bytes=5000000000",
    "setting=--num-gpu-blocks-override=null",
    "setting=--kv-cache-dtype=auto",
    "derived=--max-model-len=8000",
    "derived=--max-num-seqs=64",
    "setting=--enforce-eager=true",
    "derived=--dtype=bfloat16",
    "derived=--quantization=REDACTED",
    'setting=--limit-mm-per-prompt={"image": {"count": 3}, "video": {"count": 1, "width": 640}}',
    'setting=--mm-processor-kwargs={"REDACTED": "REDACTED", "max_pixels": 3000000.0, '
    '"size": {"REDACTED": "REDACTED", "longest_edge": 9}}',
    "setting=--mm-encoder-tp-mode=data",
    "fact=block-tokens=16",
    "fact=chunks-prefill=0",
}
LARGE = (IMAGE, 0, 1, 65536, 16384, 4096, 4096, 0)
SMALL = (IMAGE, EARLIER, 1, 1200, 300, 640, 480, 0, "")


def observations(trace):
    """By the mark before them."""
    found, scene = {}, None
    for record in reader.read(trace):
        text = record.text.decode(errors="replace")
        scene = text if record.type == reader.MARK else scene
        if record.type == reader.INFO and text.startswith(("setting", "derived", "given", "fact")):
            found.setdefault(scene, set()).add(text)
    return found


def inputs(trace):
    records = (record for record in reader.read(trace) if record.type == reader.INPUT)
    return [(*record.fields[:8], record.text.decode()) for record in records]


def everything(trace):
    return b"".join(record.text for record in reader.read(trace))


class Checks:
    maxDiff = None

    def play(self, scene, status=0, env=None):
        env = {"PYTHONPATH": HERE, **(env or {})}
        return self.trace(self.python(self.version), SCRIPT, scene, status=status, env=env)

    def test_listed_values_are_recorded_and_again_when_they_change(self):
        (trace,) = self.play("settings").traces
        changed = {"setting=--kv-cache-dtype=fp8", "setting=--num-gpu-blocks-override=70000"}
        self.assertEqual(
            observations(trace),
            {
                None: SETTINGS,
                "changed": changed,
                "failed": {"derived=--gpu-memory-utilization=0.5"},
            },
        )
        self.assertNotIn(b"hunter2", everything(trace))

    def test_of_an_engine_that_has_changed_less_is_said_and_no_code_is_run(self):
        (trace,) = self.play("changed_engine").traces
        left = {"setting=--enforce-eager=true", "given=--gpu-memory-utilization=true"}
        self.assertEqual(observations(trace), {None: left})
        self.assertEqual(inputs(trace), [])

    def test_a_failure_has_its_input_and_the_largest_before_it(self):
        (trace,) = self.play("inputs").traces
        expected = [
            (*LARGE, "first\n"),
            (IMAGE, EARLIER, 1, 3520, 880, 1280, 704, 0, ""),
            (IMAGE, MIXED, 2, 12888, 3222, 2048, 1536, 0, "grö?ße\n\U0001f600\n"),
            (VIDEO, EARLIER, 1, 3136, 784, 448, 448, 8, ""),
            (VIDEO, 0, 1, 37632, 9408, 896, 896, 24, "d\n"),
            (IMAGE, EARLIER, 1, 4800, 1200, 1280, 960, 0, ""),
            (IMAGE, 0, 1, 4800, 1200, 1280, 960, 0, "e\n"),
            (TEXT, 0, 2, 0, 2048, 0, 0, 0, f"f\n{'g' * 127}...\n"),
        ]
        self.assertEqual(inputs(trace), expected)

    def test_an_exception_counts_if_it_is_printed_or_is_a_refusal(self):
        run = self.play("exceptions", status=1)
        scenes, (trace,) = Scenes(run), run.traces

        def raised(scene):
            records = scenes.records[scene, reader.RAISE]
            return {(scenes.strings[fields[0]], fields[2]) for fields in records}

        self.assertEqual(raised("quiet"), set())
        self.assertEqual(raised("logged"), {("KeyError", 0)})
        self.assertEqual(raised("refused"), {("ValueError", NO_CACHE)})
        self.assertEqual(raised("uncaught"), {("ValueError", CONTEXT)})
        figures = {"available-bytes=-5", "request-cache-bytes=700", "fitting-tokens=1200"}
        self.assertEqual(
            observations(trace),
            {"refused": {f"fact={f}" for f in figures}, "uncaught": {"fact=available-bytes=300"}},
        )
        self.assertNotIn(b"hunter2", everything(trace))
        self.assertIn("\nKeyError: 'x'\n", run.stderr)
        self.assertIn("\nValueError: hunter2, 1200\n", run.stderr)

    def test_no_code_is_run_and_no_object_is_made_or_kept(self):
        run = self.play("untouched")
        self.assertEqual(run.facts, {"changed": 0, "collected": 1, "other_calls": 0, "kept": 0})
        self.assertEqual(observations(*run.traces), {None: SETTINGS})
        self.assertEqual(inputs(*run.traces), [SMALL, (*LARGE, "b\n")] * 3)

    def test_objects_that_another_thread_changes_give_no_wrong_value(self):
        (trace,) = self.play("threads").traces
        self.assertEqual(observations(trace)[None] - {"derived=--max-model-len=9000"}, SETTINGS)
        # Of threads that are given one size at once, each may take only some of the looks.
        partial = {(*SMALL[:known], *[0] * (8 - known), "") for known in (4, 5)}
        self.assertEqual(set(inputs(trace)) - partial - {SMALL}, {(*LARGE, "b\n")})

    def test_a_child_that_is_forked_during_a_look_observes_its_own(self):
        run = self.play("forks")
        self.assertEqual(sorted(run.facts.values()), list(range(100, 108)))
        for name, length in run.facts.items():
            (trace,) = run.folder.glob(f"*-{name.removeprefix('child_')}-*.vlmt")
            own = {text.replace("len=8000", f"len={length}") for text in SETTINGS}
            self.assertEqual(observations(trace), {None: own})
            self.assertEqual(inputs(trace), [(*LARGE, "child\n")])

    def test_it_shuts_down_during_looks(self):
        for _ in range(2):
            run = self.play("shutdown")
            self.assertNotRegex(run.stderr, r"Traceback|\wError")
            self.assertTrue(run.report()["complete"])


for _version in SUPPORTED:
    _name = f"Python{_version.replace('.', '_')}"
    globals()[_name] = type(_name, (Checks, FramesTestCase), {"version": _version})


class Once(FramesTestCase):
    version, play = SUPPORTED[2], Checks.play

    def assert_nothing_observed(self, run):
        self.assertEqual((observations(*run.traces), inputs(*run.traces)), ({}, []))
        self.assertIn(reader.FAILURE, {record.type for record in reader.read(*run.traces)})

    def test_an_unknown_interpreter_is_not_read(self):
        self.version = "3.14t"
        self.assert_nothing_observed(self.play("inputs"))

    def test_it_can_be_turned_off(self):
        self.assert_nothing_observed(self.play("inputs", env={"VLMTRACE_PYTHON": 0}))

    def test_an_idle_engine_is_seen_to_be_ready(self):
        python = self.python(self.version)
        run = self.start(python, SCRIPT, "readiness", env={"PYTHONPATH": HERE}).wait_until_ready()
        deadline = time.monotonic() + PATIENCE_S
        while b"fact=is-ready=1" not in run.traces[0].read_bytes() + self.compressed(run):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)
        self.assertEqual(
            observations(*run.finish().traces), {None: {"fact=is-starting=1", "fact=is-ready=1"}}
        )

    @staticmethod
    def compressed(run):
        return b"".join(chunk[3] for chunk in reader.chunks(run.traces[0].read_bytes()))
