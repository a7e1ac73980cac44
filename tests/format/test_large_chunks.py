"""Chunks that are large enough to be unpacked ahead of their turn."""

import subprocess

from tests.format import reader
from tests.format.traces import record, trace
from tests.support import ANALYZER, MIB, TracedTestCase, json_report

CHUNKS, UNKNOWN_TYPE, HEADER_BYTES = 5, 100, 24
PADDING = record(UNKNOWN_TYPE, *range(100)) * 3000
# Each chunk allocates another power of two, so the live bytes tell which were read.
WHOLE = trace([record(reader.ALLOC, (at + 1) << 21, 1 << at) + PADDING for at in range(CHUNKS)])
OFFSETS = [offset for offset, *_ in reader.chunks(WHOLE)]


class LargeChunks(TracedTestCase):
    def assert_reads(self, data, chunks):
        path = self.scratch() / "large.vlmt"
        path.write_bytes(data)
        report = json_report(path)
        self.assertEqual(report["processes"][0]["live_bytes"], sum(1 << at for at in chunks))
        self.assertEqual(report["complete"], data == WHOLE)

    def test_each_is_read_once(self):
        self.assert_reads(WHOLE, range(CHUNKS))

    def test_damage_to_a_header_or_a_frame_costs_only_its_chunk(self):
        for chunk, offset in enumerate(OFFSETS):
            for at in (offset, offset + HEADER_BYTES):
                with self.subTest(chunk=chunk, at=at):
                    damaged = WHOLE[:at] + b"?" + WHOLE[at + 1 :]
                    self.assert_reads(damaged, set(range(CHUNKS)) - {chunk})

    def test_a_cut_costs_only_what_follows_it(self):
        for chunk, offset in list(enumerate(OFFSETS))[1:]:
            with self.subTest(chunk=chunk):
                self.assert_reads(WHOLE[: offset + HEADER_BYTES + 8], range(chunk))

    def test_more_address_space_never_fails_where_less_was_enough(self):
        self.skip_if_sanitized("a sanitizer needs terabytes of address space")
        path = self.scratch() / "large.vlmt"
        path.write_bytes(trace([PADDING * size for size in (1, 1, 10, 10)]))

        def works(mib):
            command = ["prlimit", f"--as={mib * MIB}", ANALYZER, "report", path]
            return subprocess.run(command, capture_output=True).returncode == 0

        outcomes = [works(mib) for mib in range(6, 42, 2)]
        self.assertEqual((outcomes[0], outcomes[-1]), (False, True))
        self.assertEqual(outcomes, sorted(outcomes))
