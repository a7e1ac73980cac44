"""What the tracer reads of a program's models, on each interpreter that is installed."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.format import reader
from tests.python.test_frames import SUPPORTED, FramesTestCase
from tests.report.case import HERE, ReportTestCase

SCRIPT = Path(__file__).with_name("facts.py")
FACTS = (reader.PASS, reader.LOAD, reader.ARGUMENT, reader.OPTIMIZER, reader.MODULE)
OPTIMISERS = {
    "failure": [],
    "in_a_local": ["AdamW"],
    "in_a_closure": ["AdamW"],
    "behind_another_base": ["Mixed"],
    "in_an_attribute": ["AdamW"],
    "in_one_of_many_attributes": ["AdamW"],
    "in_an_attribute_that_vars_has_seen": ["AdamW"],
    "in_an_attribute_of_a_built_in_types_subclass": ["AdamW"] * 2,
    "on_a_small_stack": ["AdamW"] * 3,
    "dropped": [],
    "in_a_global": ["AdamW"],
}


class Scenes:
    """A trace's records, by the mark before them."""

    def __init__(self, run):
        self.strings, self.frames, self.stacks = {0: None}, {}, {}
        self.records, name = defaultdict(list), None
        for record in reader.read(*run.traces):
            if record.type == reader.STRING:
                self.strings[record.fields[0]] = record.text.decode()
            elif record.type in (reader.FRAME, reader.STACK):
                table = self.frames if record.type == reader.FRAME else self.stacks
                table[record.fields[0]] = record.fields[1:]
            elif record.type == reader.MARK:
                name = record.text.decode()
            self.records[name, record.type].append(record.fields)

    def names(self, scene, kind, field):
        return [self.strings[fields[field]] for fields in self.records[scene, kind]]

    def arguments(self, scene):
        return [
            (self.strings[name], self.strings[owner], flags, *filter(None, sizes))
            for name, owner, flags, *sizes in self.records[scene, reader.ARGUMENT]
        ]

    def grad_mode(self, stack):
        while stack:
            stack, frame = self.stacks[stack][:2]
            if self.frames[frame][0] == reader.AUTOGRAD_FRAME:
                return self.frames[frame][3]
        return None


class Facts(FramesTestCase):
    def scenes(self, version):
        return Scenes(self.trace(self.python(version), SCRIPT, env={"PYTHONPATH": HERE}))

    def check_version(self, version):
        scenes = self.scenes(version)
        self.assertEqual(scenes.names("loads", reader.LOAD, 2), ["Net", "Other"])

        models = [fields[1] for fields in scenes.records["passes", reader.PASS]]
        self.assertEqual([model == models[0] for model in models], [True, True, False, True])
        inputs = [("input_ids", None, 0, 2, length) for length in (7, 8, 9, 10)]
        self.assertEqual(scenes.arguments("passes"), inputs)
        self.assertEqual(scenes.arguments("passes_with_one_stack"), inputs[:3])
        self.assertEqual(scenes.arguments("an_operation_with_many_tensors"), [("x", None, 0, 3)])

        tensors = scenes.records["autograd", reader.TENSOR]
        self.assertEqual([scenes.grad_mode(fields[3]) for fields in tensors], [0, 1])

        self.assertEqual(
            scenes.arguments("arguments"),
            [
                ("input_ids", None, 0, 2, 7),
                ("labels", None, 1, 1, 2, 3, 4, 5),
                ("kept", None, 0, 3),
            ],
        )
        self.assertEqual(len(scenes.records["no_tensors", reader.PASS]), 3)
        self.assertEqual(scenes.arguments("no_tensors"), [(None, None, 0, 4)])
        self.assertEqual(
            scenes.arguments("failure")[:3],
            [
                ("input_ids", None, 0, 2, 7),
                ("hidden_states", "Layer", 1, 2, 7, 64),
                ("input_ids", "Net", 0, 2, 7),
            ],
        )
        found = {scene: scenes.names(scene, reader.OPTIMIZER, 0) for scene in OPTIMISERS}
        self.assertEqual(found, OPTIMISERS)

        def counts(scene):
            return [fields[:7] for fields in scenes.records[scene, reader.MODULE]]

        whole = [1160, 4340, 1010, 4040, 4000, 0]
        self.assertEqual(counts("counted_in_a_pass"), [[*whole, 3]])
        self.assertEqual(counts("counted_as_it_moves"), [[7, 28, 0, 0, 0, 1 | 2 | 4, 0]])
        self.assertEqual(counts("uncounted"), [])
        self.assertEqual(counts("on_the_backward_thread"), [[*whole, 0]])
        optimised = scenes.records["on_the_backward_thread", reader.OPTIMIZER]
        self.assertEqual([fields[1] for fields in optimised], [4000, 4000])

    def test_an_unknown_interpreter_is_not_read(self):
        kinds = {kind for _, kind in self.scenes("3.14t").records}
        self.assertIn(reader.FAILURE, kinds)
        self.assertEqual(kinds & set(FACTS), set())


for _version in SUPPORTED:
    setattr(
        Facts,
        f"test_python_{_version.replace('.', '_')}",
        lambda self, version=_version: self.check_version(version),
    )


class Harm(ReportTestCase):
    def test_a_search_of_very_many_objects_takes_a_bounded_number_of_reads(self):
        script = """
            import toy_torch
            def reads():
                return int(dict(line.split(":") for line in open("/proc/self/io"))["syscr"])
            class Crowded:
                def __init__(self):
                    vars(self).update({f"a{index}": [] for index in range(2000)})
                def descend(self, depth):
                    if depth:
                        return Crowded().descend(depth - 1)
                    torch_fails(30000)
                    descriptors, before = os.listdir("/proc/self/fd"), reads()
                    torch_fails(30000)
                    print("reads", reads() - before)
                    print("leaked", len(os.listdir("/proc/self/fd")) - len(descriptors))
            Crowded().descend(200)
        """
        if not Path("/proc/self/io").exists():
            self.skipTest("this kernel does not count a process's reads")
        facts = self.play(script, status=0).facts
        self.assertIn(facts["reads"], range(2000, 20000))
        self.assertEqual(facts["leaked"], 0)

    def test_a_mapped_file_keeps_its_lock_and_only_an_archive_is_a_models(self):
        script = """
            import fcntl, mmap
            maps, files = [], []
            for name, start in (("tokens.bin", b"data"), ("model.pt", b"PK\\3\\4")):
                files.append(open(name, "w+b", buffering=0))
                files[-1].write(start.ljust(5000 + len(name)))
                maps.append(mmap.mmap(files[-1].fileno(), 0))
                fcntl.lockf(files[-1], fcntl.LOCK_EX)
            tensor(take(2), 1, "weights")
            ready()
        """
        run = self.launch(script).wait_until_ready()
        locker = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), 2 | fcntl.LOCK_NB)"
        for name in ("tokens.bin", "model.pt"):
            command = [sys.executable, "-c", locker, run.folder.parent / name]
            said = subprocess.run(command, capture_output=True, text=True).stderr
            self.assertIn("BlockingIOError", said, name)
        files = Scenes(run.finish()).records[None, reader.MODEL_FILE]
        self.assertEqual([fields[0] for fields in files], [5000 + len("model.pt")])


class AutogradsThreads(ReportTestCase):
    def test_python_code_that_they_call_makes_gradients(self):
        script = """
            import threading
            segment = take(100)
            def hook(name, mib):
                ctypes.CDLL(None).prctl(15, name)  # PR_SET_NAME
                tensor(segment + mib * MIB, mib)
            def other(*arguments):
                hook(*arguments)
            for target, *arguments in (hook, b"pt_autograd_0", 10), (other, b"loader", 30):
                thread = threading.Thread(target=target, args=arguments)
                thread.start()
                thread.join()
        """
        phases = self.play(script, status=0).report("end")["devices"][0]["phases"]
        self.assertEqual((phases["gradients"], phases["unknown"]), (10 << 20, 30 << 20))
