"""Writes a GGUF (version 3) file with a true header and a hole in place of its tensors."""

import math
import struct

F32, F16, Q4_0, Q8_0 = 0, 1, 2, 8
_BITS = {F32: 32, F16: 16, Q4_0: 4.5, Q8_0: 8.5}
_ALIGNMENT = 32
_ARRAY = 9
_TYPES = {int: (5, "<i"), float: (6, "<f"), bool: (7, "<?"), str: (8, None)}
_UNSIGNED = 4


def _encode(value):
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack(_TYPES[type(value)][1], value)


def _encode_typed(value):
    """Integers are signed in arrays and unsigned alone, as llama.cpp expects."""
    if isinstance(value, list):
        head = struct.pack("<IIQ", _ARRAY, _TYPES[type(value[0])][0], len(value))
        return head + b"".join(map(_encode, value))
    kind = _UNSIGNED if type(value) is int else _TYPES[type(value)][0]
    return struct.pack("<I", kind) + _encode(value)


def size_bytes(kind, shape):
    return int(math.prod(shape) * _BITS[kind] / 8)


def write(path, metadata, tensors):
    """`tensors` maps a name to (type, dimensions), the fastest-varying dimension first."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    header += b"".join(_encode(key) + _encode_typed(value) for key, value in metadata.items())
    offset = 0
    entries = []
    for name, (kind, shape) in tensors.items():
        entry = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        entries.append(_encode(name) + entry)
        offset += size_bytes(kind, shape)
        offset += -offset % _ALIGNMENT
    header += b"".join(entries)
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + -len(header) % _ALIGNMENT + offset)
