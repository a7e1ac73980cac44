"""What the preload tests share. tests/gpu runs some of the same classes on a real GPU."""

import ctypes
import ctypes.util

from tests.support import BUILD, MIB, Counts, TracedTestCase

PATTERN = Counts(allocations=3, frees=1, live_bytes=6 * MIB, peak_bytes=8 * MIB)  # pattern.h
NOTHING = Counts(0, 0, 0, 0)
TOO_MUCH = 1 << 40  # check.h
SONAMES = {"11": "libcudart.so.11.0", "12": "libcudart.so.12", "13": "libcudart.so.13"}


class PreloadTestCase(TracedTestCase):
    programs = BUILD / "preload"
    majors = ("11", "12", "13")  # of the shared runtimes

    def play(self, program, *arguments, **options):
        return self.trace(self.programs / program, *arguments, **options)

    def play_each(self, programs, *arguments, status=0, **options):
        """Runs several builds of a program side by side."""
        runs = [self.start(self.programs / name, *arguments, **options) for name in programs]
        return [self.expect_status(run, status) for run in runs]

    def pause(self, program, *arguments, **options):
        return self.start(self.programs / program, *arguments, **options).wait_until_ready()

    def on_each_runtime(self, program):
        return [f"{program}.{build}" for build in (*self.majors, "static", "per_thread")]

    def only_device(self, run, at=None):
        devices = run.report(at)["devices"]
        self.assertEqual(len(devices), 1, devices)
        return devices[0]


def in_use(device):
    return sum(device["phases"].values())


def phases_in_use(device):
    return {name: size for name, size in device["phases"].items() if size}


def everything_in(trace):
    """A trace's raw bytes, followed by the content of each zstd frame found among them."""
    zstd = ctypes.CDLL(ctypes.util.find_library("zstd"))
    size_t, pointer = ctypes.c_size_t, ctypes.c_char_p
    zstd.ZSTD_isError.argtypes = [size_t]
    zstd.ZSTD_findFrameCompressedSize.argtypes = [pointer, size_t]
    zstd.ZSTD_decompress.argtypes = [pointer, size_t, pointer, size_t]
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = size_t

    raw = trace.read_bytes()
    parts, content = [raw], ctypes.create_string_buffer(16 * MIB)
    start = -1
    while (start := raw.find(b"\x28\xb5\x2f\xfd", start + 1)) >= 0:
        frame_size = zstd.ZSTD_findFrameCompressedSize(raw[start:], len(raw) - start)
        if not zstd.ZSTD_isError(frame_size):
            size = zstd.ZSTD_decompress(content, len(content), raw[start:], frame_size)
            parts.append(b"" if zstd.ZSTD_isError(size) else content[:size])
    return b"".join(parts)
