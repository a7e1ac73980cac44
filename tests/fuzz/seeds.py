"""Writes a first corpus for each target, from the traces and rules in the tree.

usage: python3 -m tests.fuzz.seeds FOLDER
"""

import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.engines.llama_cpp import gguf
from tests.engines.transformers import qwen2_vl
from tests.format import reader, traces
from tests.fuzz.digest import digest
from tests.support import ROOT

LIMIT = 8192
FORMAT_2 = ROOT / "tests/format/golden/format-2.vlmt"
FAILED_EXIT, MOMENTS = 0x11, 5  # in the first byte of fuzz_records.c's input
DELAYS_US = (1000, 3_600_000_000)
TEXTS = [
    b"\1vllm serve 'a b' --api-key x y --extra '{\"token\": \"z\"}' https://u:p@h/?sig=1 hf_abc",
    *(b"\2" + text for text in (b"id|12|cmd", b"id exit 1", b"12m41s", b"2026-01-02T03:04:05.6Z")),
    *(b"\2" + text for text in (b"1.5GiB", b"_ZN3c104cuda6mallocEPvm", b"*a*|b*")),
]
TENSOR = {"dtype": "BF16", "data_offsets": [0, 512]}
MODELS = [
    json.dumps(qwen2_vl.CONFIG),
    json.dumps({"__metadata__": {"total_size": "1"}, "visual.w": TENSOR, "lm_head.w": TENSOR}),
    "model: a/b\nmax_model_len: 4096 # c\nenforce-eager: true\n",
    "a: &a {image: 0x4, fps: 1.5e+0}\nlimit-mm-per-prompt: {<<: [*a]}\nlimit-mm.video: [1, ~]\n",
    '{"image_processor": {"max_pixels": 1e6}, "layer_types": ["conv"], "a": [NaN, -Infinity]}',
]


def excerpts(trace):
    """A few records of each type, so that every part of the analyzer has something to do."""
    records = list(reader.read(trace))
    for order in (records, records[::-1]):
        counts, chosen = {}, []
        for record in order:
            counts[record.type] = counts.get(record.type, 0) + 1
            if counts[record.type] <= 25 and len(record.text) < 400:
                chosen.append(record)
        chosen = chosen if order is records else chosen[::-1]
        yield b"".join(traces.record(r.type, *r.fields, text=r.text) for r in chosen)


def digests():
    """Of the busiest process of each recorded run of an engine."""
    for archive in sorted(ROOT.glob("tests/engines/*/recorded/*/traces.tar.xz")):
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(archive, folder)
            yield digest(max(Path(folder).rglob("*.vlmt"), key=lambda path: path.stat().st_size))


def whole(trace, before_failure=b""):
    """Passes and loads mean nothing without their stacks and tensors."""
    records, time_us = b"", 0
    for record in reader.read(trace):
        if record.time_us > time_us:
            records += traces.record(reader.CLOCK, time_us := record.time_us)
        records += before_failure if record.type == reader.FAILURE else b""
        fields = list(itertools.dropwhile(lambda field: not field, record.fields[::-1]))[::-1]
        records += traces.record(record.type, *fields, text=record.text)
    return records


def observed():
    """What an engine's objects gave, before the failure of that trace."""
    facts = [
        *("derived=--max-model-len=8000", "given=--max-model-len=true", "fact=is-ready=1"),
        *('setting=--mm-processor-kwargs={"max_pixels": 9}', "fact=available-bytes=-5"),
    ]
    added = b"".join(traces.record(reader.INFO, text=fact.encode()) for fact in facts)
    added += traces.record(reader.INPUT, 2, 1, 1, 3136, 784, 448, 448, 8)
    added += traces.record(reader.INPUT, 2, 2, 2, 6272, 1568, 448, 448, 16, text=b"a\nb\n")
    command = traces.record(reader.INFO, text=b"command=vllm serve model")
    yield command + whole(FORMAT_2, before_failure=added)
    yield command + whole(FORMAT_2) + added + traces.record(reader.RAISE, 1, 1, 3)


def main(folder):
    files = sorted([*ROOT.glob("tests/format/golden/*.vlmt"), *ROOT.glob("tests/gpu/*/*/*.vlmt")])
    rules = sorted(ROOT.glob("common/**/*.rules"))
    openings = itertools.cycle(bytes([moment << 5 | FAILED_EXIT]) for moment in range(MOMENTS))
    engines = [next(openings) + records for records in digests()]
    engines += [next(openings) + whole(FORMAT_2) for _ in range(MOMENTS)]
    engines += [next(openings) + records for records in observed()]
    dividers = itertools.cycle(b"NEXT" + delay.to_bytes(8, "little") for delay in DELAYS_US)
    seeds = {
        "file": [trace.read_bytes()[:LIMIT] for trace in files],
        "records": engines + [next(openings) + part for trace in files for part in excerpts(trace)],
        "launch": [
            a + next(dividers) + b for a, b in zip(engines[::2], engines[1::2], strict=False)
        ],
        "text": [b"\0" + path.read_bytes()[:1000] for path in rules] + TEXTS,
        "model": [text.encode() for text in MODELS],
    }
    for name, inputs in seeds.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(inputs):
            (folder / name / f"seed-{index}").write_bytes(data)
    numbers = {"general.architecture": "a", "a.block_count": 2, "a.attention.head_count": 4}
    gguf.write(folder / "model" / "seed-gguf", numbers | {"tokenizer.ggml.tokens": ["t"]}, {})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
