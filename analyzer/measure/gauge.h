/* What a ledger does not tell of a GPU as it stands. */
#pragma once

#include "analyzer/replay/replay.h"

struct gauge {
    uint64_t beyond_bytes; /* contexts and other processes, by the last reading */
    enum stage stage;      /* of the last allocation */
    bool has_reading;
};

static inline uint64_t gauge_free_bytes(const struct gauge *gauge, const struct usage *usage,
                                        uint64_t total_bytes)
{
    return less_by(total_bytes, usage->held_bytes + gauge->beyond_bytes);
}

/* Takes each step that names the GPU. */
static inline void gauge_see(struct gauge *gauge, const struct step *step)
{
    const struct record *record = step->record;
    const struct ledger *ledger = step->process->ledger;
    if (record->type == VLMT_TENSOR || (record->type == VLMT_POINT && record->point.label))
        gauge->stage = ledger->last_label.stage;
    else if (record->type == VLMT_ALLOC)
        gauge->stage = ledger_label(ledger, record->alloc.stack, step->thread).stage;
    else if (record_is_reading(record))
        *gauge = (struct gauge){less_by(record->reading.total_bytes - record->reading.free_bytes,
                                        step->usage->held_bytes),
                                gauge->stage, true};
}
