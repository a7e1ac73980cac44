"""Writes traces by docs/development/format.md, to try the analyzer on what no tracer writes."""

import ctypes
import struct

from tests.format import reader

reader.ZSTD.ZSTD_compress.argtypes = [*[ctypes.c_char_p, ctypes.c_size_t] * 2, ctypes.c_int]


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def record(kind, *fields, text=b""):
    head = bytes([kind, len(fields) | (128 if text else 0)]) + b"".join(map(number, fields))
    return head + (number(len(text)) + text if text else b"")


def _checked(data):
    return data + struct.pack("<I", reader.checksum(data))


def trace(runs_of_records, exit_status=0, alive_us=0, ending=1):
    """Each run becomes a chunk."""
    chunks, position = [], 0
    for records in runs_of_records:
        frame = ctypes.create_string_buffer(len(records) + 1024)
        size = reader.ZSTD.ZSTD_compress(frame, len(frame), records, len(records), 1)
        chunks += [
            _checked(struct.pack("<4sIQI", b"CHNK", size, position, len(records))),
            frame[:size],
        ]
        position += len(records)
    body = b"".join(chunks)
    header = _checked(struct.pack("<8sIIQ64sI", b"VLMTRACE", 1, 7, 1 << 50, b"made-up", 1))
    header += struct.pack(
        "<6QiI", 256 + len(body), 0, 0, position, position, alive_us, exit_status, ending
    )
    return header.ljust(256, b"\0") + body
