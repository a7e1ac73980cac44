"""Weights whose stack names no tower are split by the sizes in the open checkpoint."""

from tests.preload.case import everything_in, phases_in_use
from tests.report.case import ReportTestCase
from tests.support import MIB

# A checkpoint in bf16, mapped as the safetensors library does it. Sizes are MiB.
CHECKPOINT = """
import json, mmap, struct
sizes = {"lm_head.weight": 96, "model.layers.0.up": 24, "model.layers.0.o": 8,
         "visual.blocks.0.proj": 8, "visual.blocks.0.qkv": 30}
header = {name: {"dtype": "BF16", "data_offsets": [0, size * MIB]} for name, size in sizes.items()}
text = json.dumps({"__metadata__": {"note": "pri" + "vate}"}, **header}).encode()
with open("model.safetensors", "w+b") as file:
    file.write(struct.pack("<Q", len(text)) + text)
    file.flush()
    mapping = mmap.mmap(file.fileno(), 0)
def load(*sizes):
    for size in sizes:
        tensor(take(size), size, "weights")
"""


class Split(ReportTestCase):
    def phases(self, *sizes):
        self.traced = self.play(f"{CHECKPOINT}load(*{sizes})", status=0)
        device = self.traced.report("end")["devices"][0]
        return {name: size // MIB for name, size in phases_in_use(device).items()}

    def test_in_any_order_and_at_either_width(self):
        self.assertEqual(self.phases(8, 30, 96, 8, 24), {"llm_weights": 128, "vision_weights": 38})
        self.assertEqual(
            self.phases(192, 48, 16, 16, 60), {"llm_weights": 256, "vision_weights": 76}
        )

    def test_sizes_that_are_not_the_checkpoints_stay_unsplit(self):
        self.assertEqual(self.phases(50, 20, 30), {"weights": 100})

    def test_the_metadata_stays_out_of_the_trace(self):
        self.phases(96)
        contents = everything_in(self.traced.traces[0])
        self.assertIn(b'"model.layers.0.up":{"dtype"', contents)
        self.assertNotIn(b"private", contents.replace(b"private=", b""))

    def test_nor_does_it_matter_how_the_header_is_written(self):
        for change in (
            r"""text = text.replace(b"__metadata__", rb"\u005f_metadata__")""",
            r"""text = text.replace(b'"note"', b'"}": {"a": "}"}, "note"')""",
            """text = text.replace(b'"dtype"', b'"by": "private", "dtype"') + b"   " """,
        ):
            script = CHECKPOINT.replace("with open", f"{change}\nwith open")
            run = self.play(f"{script}load(30)", status=0)
            self.assertEqual(
                phases_in_use(run.report("end")["devices"][0]), {"vision_weights": 30 * MIB}
            )
            self.assertNotIn(b"private", everything_in(run.traces[0]).replace(b"private=", b""))

    def test_a_deep_header_needs_no_deep_stack(self):
        script = CHECKPOINT.replace("with open", "text = b'{\"a\":' * 2000\nwith open")
        script += """
import threading
threading.stack_size(64 << 10)
thread = threading.Thread(target=lambda: (use(0), load(30)))
thread.start(); thread.join()
"""
        device = self.play(script, status=0).report("end")["devices"][0]
        self.assertEqual(phases_in_use(device), {"weights": 30 * MIB})
