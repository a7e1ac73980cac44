"""Cuts a real engine's trace down to a fuzzer's size, keeping what the findings go by."""

from collections import Counter

from tests.format import reader, traces
from tests.format.reader import (
    ALLOC,
    CONTEXT,
    DEVICE,
    FAILURE,
    FRAME,
    FREE,
    HOST,
    INFO,
    NEIGHBOUR,
    NEIGHBOURS,
    READING,
    STACK,
    STRING,
    TENSOR,
    TENSOR_FREE,
    TICK,
    VISIBLE,
)

HOLDERS, FACT_BYTES, FIRST_ADDRESS = 6, 1500, 1 << 40

# The fields that hold an id, and of what.
REFERENCES = {
    FRAME: {2: STRING, 3: STRING, 5: STRING},
    STACK: {1: STACK, 2: FRAME},
    DEVICE: {2: STRING, 3: STRING},
    VISIBLE: {2: STRING, 3: STRING},
    ALLOC: {3: STACK, 5: STRING},
    TENSOR: {3: STACK},
    FAILURE: {2: STACK, 4: STRING},
    READING: {3: STACK},
    CONTEXT: {2: STACK},
}


class Writer:
    """Defines only what its records use, under new ids."""

    def __init__(self, records):
        self.definitions = {
            (r.type, r.fields[0]): r for r in records if r.type in (STRING, FRAME, STACK)
        }
        self.ids, self.counts, self.data = {}, Counter(), b""

    def renumber(self, kind, fields):
        fields = list(fields)
        for at, defined in REFERENCES.get(kind, {}).items():
            fields[at] = fields[at] and self.define(defined, fields[at])
        return fields

    def define(self, kind, old_id):
        if (kind, old_id) not in self.ids:
            record = self.definitions[kind, old_id]
            fields = self.renumber(kind, record.fields)
            self.counts[kind] += 1
            fields[0] = self.ids[kind, old_id] = self.counts[kind]
            self.append(
                kind, fields, record.text[max(0, record.text.find(b"/site-packages/")) :][:120]
            )
        return self.ids[kind, old_id]

    def append(self, kind, fields, text):
        while fields and not fields[-1]:
            fields.pop()
        self.data += traces.record(kind, *fields, text=text)

    def write(self, kind, fields, text=b""):
        self.append(kind, self.renumber(kind, fields), text)


def largest_holders(records):
    """The bytes that are live at the end, by device and stack, oldest first."""
    has_tensors = any(record.type == TENSOR for record in records)
    made, freed = (TENSOR, TENSOR_FREE) if has_tensors else (ALLOC, FREE)
    live, sums = {}, Counter()
    for record in records:
        if record.type == made:
            live[record.fields[0]] = record.fields
        elif record.type == freed:
            live.pop(record.fields[0], None)
    for _, size, device, stack, *_ in live.values():
        sums[device, stack] += size
    largest = dict(sums.most_common(HOLDERS))
    return made, [(*key, size) for key, size in sums.items() if key in largest]


def digest(trace):
    """Its facts, one block for each of its largest holders, and its last failure."""
    records = list(reader.read(trace))
    failures = [at for at, record in enumerate(records) if record.type == FAILURE]
    records = records[: failures[-1] + 1] if failures else records
    writer, address = Writer(records), FIRST_ADDRESS
    for record in records:
        if record.type in (INFO, DEVICE, VISIBLE, CONTEXT) and len(record.text) < FACT_BYTES:
            writer.write(record.type, record.fields, record.text)
    made, holders = largest_holders(records)
    for device, stack, size in holders:
        writer.write(TICK, [5_000_000])
        for kind in sorted({ALLOC, made}):
            writer.write(kind, [address, size, device, stack, 0, 0])
        address += size
    latest = {record.type: record for record in records}
    for kind in (HOST, NEIGHBOUR, NEIGHBOURS, READING, FAILURE):
        if kind in latest:
            writer.write(kind, latest[kind].fields, latest[kind].text)
    return writer.data
