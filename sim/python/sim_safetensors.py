"""Lets a dry run load a checkpoint of which only the headers were downloaded."""

from __future__ import annotations

import json
import os
import tempfile
from types import ModuleType
from typing import Any

LARGEST_HEADER_BYTES = 100_000_000  # the format's own limit


def _made_whole(path: Any) -> Any:
    """A file that is cut short gets a copy with a hole for its data."""
    with open(path, "rb") as file:
        length = file.read(8)
        header = file.read(min(int.from_bytes(length, "little"), LARGEST_HEADER_BYTES))
    try:
        tensors = [entry for name, entry in json.loads(header).items() if name != "__metadata__"]
        size = 8 + len(header) + max(entry["data_offsets"][1] for entry in tensors)
    except (ValueError, KeyError, TypeError, AttributeError):
        return path  # the library says what is wrong with it
    if os.path.getsize(path) >= size:
        return path
    folder = tempfile.mkdtemp(dir=os.environ["SIM_LIBRARIES"])
    with open(os.path.join(folder, os.path.basename(path)), "wb") as copy:
        copy.write(length + header)
        copy.truncate(size)
    return copy.name


def open_headers(safetensors: ModuleType) -> None:
    real = safetensors.safe_open

    def safe_open(filename: Any, *arguments: Any, **keywords: Any) -> Any:
        return real(_made_whole(filename), *arguments, **keywords)

    safetensors.safe_open = safe_open  # type: ignore[attr-defined]
