"""The tracer hashes only the frames that changed, and must still give each tensor its stack."""

import json
import shutil

from tests.engines import harness
from tests.engines.transformers import environment
from tests.format import reader
from tests.support import BUILD, TRACER

PYTHON_FRAME = 1


def stacks_of_tensors(trace):
    strings, frames, stacks, found = {0: ""}, {}, {0: []}, []
    for _, _, kind, fields, text in reader.read(trace):
        if kind == reader.STRING:
            strings[fields[0]] = text.decode()
        elif kind == reader.FRAME and fields[1] == PYTHON_FRAME:
            name = strings[fields[2]].rpartition(".")[2]
            frames[fields[0]] = [[name, fields[4], strings[fields[5]]]]
        elif kind == reader.STACK:
            stacks[fields[0]] = frames.get(fields[2], []) + stacks[fields[1]]
        elif kind == reader.TENSOR:
            found.append(stacks[fields[3]])
    return found


class Stacks(harness.EngineTestCase):
    def test_equal_a_full_walk_tensor_for_tensor(self):
        python, env = environment.prepare()
        env = env | {"LD_PRELOAD": f"{BUILD / 'engines' / 'witness.so'}:{TRACER}"}
        command = [python, environment.HERE / "witnessed.py"]
        run = harness.run_engine(environment.ENGINE, "stacks", command, gpus="24GiB", env=env)
        shutil.rmtree(run.folder.parent / "model")
        self.assertEqual(run.status, 0, run.stderr)
        expected = json.loads((run.folder.parent / "stacks.json").read_text())
        print(f"[{len(expected):,} tensors]", end=" ")
        self.assertGreater(len(expected), 5000)
        traced = stacks_of_tensors(run.traces[0])[-len(expected) :]
        for index, pair in enumerate(zip(traced, expected, strict=True)):
            self.assertEqual(*pair, f"tensor {index}")
