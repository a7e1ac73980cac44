"""Reads a trace by docs/development/format.md alone. It shares no code with vlmtrace.

usage: reader.py TRACE    prints its records
"""

import binascii
import ctypes
import ctypes.util
import struct
import sys
from pathlib import Path
from typing import NamedTuple

CLOCK, TICK, THREAD = 1, 2, 3
STRING, FRAME, STACK, INFO, RULES, NOTE, MARK, DEVICE = range(4, 12)
ALLOC, FREE, FREE_FAILED, TENSOR, TENSOR_FREE = 12, 13, 14, 18, 19
FAILURE, READING, CONTEXT, VISIBLE, NEIGHBOUR, NEIGHBOURS, HOST = 20, 21, 24, 29, 30, 31, 32
STATE, LIVE_BLOCK, LIVE_TENSOR, STATE_END = 33, 35, 37, 38
PASS, LOAD, ARGUMENT, OPTIMIZER, MODEL_FILE, RAISE, INPUT = range(39, 46)
MODULE = 49
AUTOGRAD_FRAME = 3
LOW_48_BITS = (1 << 48) - 1
SPACES = {0: 0, 1: 0, 2: 0, 3: 2}  # of the kinds of device memory but VMM

ZSTD = ctypes.CDLL(ctypes.util.find_library("zstd"))
ZSTD.ZSTD_decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
ZSTD.ZSTD_decompress.restype = ctypes.c_size_t


class Record(NamedTuple):
    time_us: int
    thread: int
    type: int
    fields: list
    text: bytes


def checksum(data):
    value = 2166136261
    for byte in data:
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value


class Header(NamedTuple):
    chunks_end: int
    journal_offset: int
    journal_size: int
    journal_start: int
    journal_end: int


def header(data):
    return Header(*(word & LOW_48_BITS for word in struct.unpack_from("<5Q", data, 96)))


def checked(value):
    """A word of the header, with its check."""
    return value | binascii.crc_hqx(value.to_bytes(6, "big"), 0xFFFF) << 48


def _check_words(data, journal):
    for offset in (96, 104, 112, 136, 144, 160, 168):
        (word,) = struct.unpack_from("<Q", data, offset)
        if word != checked(word & LOW_48_BITS):
            raise ValueError(f"the header is damaged at {offset}")
    total, end_total = struct.unpack_from("<6xH6xH", data, 120)
    for byte in journal:
        total = (33 * total + byte) & 0xFFFF
    if total != end_total:
        raise ValueError("the journal is damaged")


def chunks(data):
    """Gives each chunk's offset, kind, position and records."""
    offset, end = 256, header(data).chunks_end
    while offset < end:
        kind, frame_size, position, size, check = struct.unpack_from("<4sIQII", data, offset)
        records, frame = ctypes.create_string_buffer(size), data[offset + 24 :][:frame_size]
        if check != checksum(data[offset : offset + 20]) or (
            ZSTD.ZSTD_decompress(records, size, frame, frame_size) != size
        ):
            raise ValueError(f"the chunk at {offset} is damaged")
        yield offset, kind, position, records.raw
        offset += 24 + frame_size


def decode(data):
    """Gives each record's type, fields and text."""
    at = 0

    def number():
        nonlocal at
        value = shift = 0
        while True:
            value |= (data[at] & 0x7F) << shift
            shift, at = shift + 7, at + 1
            if data[at - 1] < 0x80:
                return value

    while at < len(data):
        kind, shape = data[at : at + 2]
        at += 2
        fields = [number() for _ in range(shape & 0x7F)]
        length = number() if shape & 0x80 else 0
        yield kind, fields + [0] * 8, data[at : at + length]
        at += length


def _untimed(data):
    reached = 0
    for _, kind, position, records in chunks(data):
        if kind == b"CHNK":
            reached = position + len(records)
            yield from decode(records)
        elif kind != b"SUMM" and position > reached:
            for record in decode(records):
                reached = position if record[0] == STATE_END else reached
                yield record
    _, offset, size, start, end = header(data)
    journal = bytes(data[offset + at % size] for at in range(start, end))
    if data[8] >= 2:
        _check_words(data, journal)
    yield from decode(journal[max(0, reached - start) :])


def read(path):
    data = Path(path).read_bytes()
    magic, version, check = struct.unpack_from("<8sI80xI", data)
    if magic != b"VLMTRACE" or version > 2 or check != checksum(data[:92]):
        raise ValueError("this is no trace of version 1 or 2")
    time_us = thread = 0
    for kind, fields, text in _untimed(data):
        if kind in (CLOCK, TICK):
            time_us = fields[0] + (time_us if kind == TICK else 0)
        elif kind == THREAD:
            thread = fields[0]
        else:
            yield Record(time_us, thread, kind, fields[:8], text)


def count(path):
    """A process's figures, as the report names them. It knows no VMM and no context's end."""
    blocks, tensors, last_frees = {}, {}, {}
    names = ("allocations", "frees", "peak_bytes", "tensors", "tensor_peak_bytes")
    totals, tensor_bytes = dict.fromkeys(names, 0), 0
    for _, thread, kind, fields, _ in read(path):
        address, size = fields[:2]
        memory = fields[4 if kind == ALLOC else 5]
        if kind in (ALLOC, LIVE_BLOCK) and memory in SPACES:
            blocks[SPACES[memory], address] = size
            totals["allocations"] += 1
            totals["peak_bytes"] = max(totals["peak_bytes"], sum(blocks.values()))
        elif kind == FREE:
            key = (fields[1], address)
            last_frees[thread] = {key: blocks.pop(key)} if key in blocks else {}
            totals["frees"] += len(last_frees[thread])
        elif kind == FREE_FAILED:
            totals["frees"] -= len(last_frees[thread])
            blocks |= last_frees[thread]
        elif kind in (TENSOR, LIVE_TENSOR):
            tensors[address] = size
            tensor_bytes += size
            totals["tensors"] += 1
            totals["tensor_peak_bytes"] = max(totals["tensor_peak_bytes"], tensor_bytes)
        elif kind == TENSOR_FREE:
            tensor_bytes -= tensors.pop(address, 0)
        elif kind == STATE:
            blocks, tensors, tensor_bytes = {}, {}, 0
        elif kind == STATE_END:
            totals = dict(zip(names, fields, strict=False))
    return totals | {"live_bytes": sum(blocks.values())}


if __name__ == "__main__":
    for record in read(sys.argv[1]):
        print(*record[:3], *record.fields, record.text or "")
