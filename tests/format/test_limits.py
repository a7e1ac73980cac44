"""A stranger's trace can cost only so much, and its text stays text."""

from tests.format.reader import (
    ALLOC,
    DEVICE,
    FAILURE,
    FRAME,
    INFO,
    MARK,
    NEIGHBOUR,
    NEIGHBOURS,
    NOTE,
    RULES,
    STACK,
    STRING,
    TENSOR,
)
from tests.format.traces import record, trace
from tests.support import TracedTestCase, analyze, json_report

FIRST = record(ALLOC, 1 << 21, 4096)
HOSTILE = "\x1b]0;x\x07\x9b2J\r\x08\u202e".encode() + b"\xff"


class Limits(TracedTestCase):
    def write(self, *runs_of_records, **options):
        path = self.scratch() / "made-up.vlmt"
        path.write_bytes(trace(runs_of_records, **options))
        return path

    def assert_refused(self, cause, *runs_of_records):
        report = json_report(self.write(FIRST, *runs_of_records))
        self.assertFalse(report["complete"])
        self.assertIn(cause, " ".join(report["notes"]))
        self.assertEqual(report["processes"][0]["live_bytes"], 4096)

    def test_within_the_limits_a_made_up_trace_is_whole(self):
        self.assertTrue(
            json_report(self.write(FIRST, record(INFO, text=b"a=b") * 1000))["complete"]
        )

    def test_expansion(self):
        self.assert_refused("expands more than 16,384 times", b"\2\2" * (2 << 20))

    def test_facts(self):
        self.assert_refused("over 65,536 facts", *[record(INFO, text=b"env=A=b") * 10_000] * 7)

    def test_text(self):
        self.assert_refused("over 128 MiB of text", *[record(NOTE, text=bytes(60_000)) * 8] * 300)

    def test_rules(self):
        self.assert_refused("over 4 sets of rules", record(RULES, text=b"# none\n") * 5)

    def test_live_allocations(self):
        def tensors(high):
            return b"".join(
                bytes([TENSOR, 1, low & 127 | 128, low >> 7 | 128, high | 128, top])
                for top in (1, 2)
                for low in range(1 << 14)
            )

        self.assert_refused("over 2,097,152 live", *map(tensors, range(66)))

    def test_nesting(self):
        stacks = [record(STACK, id, id - 1, 1) for id in range(1, 1026)]
        self.assertTrue(json_report(self.write(FIRST, *stacks[:-1]))["complete"])
        self.assert_refused("make no sense", *stacks)

    def test_sizes(self):
        self.assert_refused("make no sense", record(ALLOC, 1 << 30, 1 << 48))

    def test_control_characters_never_reach_the_terminal(self):
        facts = (b"host=", b"name=", b"command=vllm serve --dtype ", b"package=vllm ", b"python=")
        facts += (b"env=PYTORCH_ALLOC_CONF=", b"model.path=", b"env=RANK=")
        records = [record(INFO, text=fact + HOSTILE) for fact in facts]
        records += [
            record(STRING, 1, text=HOSTILE),
            record(FRAME, 1, 1, 1, 1, 1, 1),
            record(STACK, 1, 0, 1),
        ]
        records += [record(kind, text=HOSTILE) for kind in (NOTE, MARK, RULES)]
        records += [record(DEVICE, 0, 1 << 30, 1, 1), record(ALLOC, 1 << 21, 4096, 0, 1, 0, 1)]
        records += [record(NEIGHBOUR, 0, 9, 1 << 29, text=HOSTILE), record(NEIGHBOURS, 0, 1)]
        path = self.write(*records, record(FAILURE, 1 << 30, 0, 1, 0, 1, 2), exit_status=1)
        for command in (["report", path], ["list", path.parent], ["diff", path, path]):
            result = analyze(*command)
            self.assertIn("?]0;x?", result.stdout, command)
            self.assertTrue(
                (result.stdout + result.stderr).replace("\n", "").isprintable(), command
            )
