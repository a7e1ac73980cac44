/* GPU memory that the program itself asked for, and so not PyTorch for a segment. */
#pragma once

#include "analyzer/replay/replay.h"

struct allocation {
    const struct step *step;
    uint64_t bytes;
    uint32_t stack;
    struct label label;
    const struct usage *usage; /* of its GPU, afterwards */
    bool has_failed;
};

/* Whether the step's block or failed call is PyTorch's, for a segment to put tensors in. */
static inline bool allocation_is_segment(const struct step *step)
{
    const struct record *record = step->record;
    return record->type == VLMT_FAILURE
               ? ledger_is_segment(step->process->ledger, record->failure.memory,
                                   record->failure.stack)
               : ledger_is_segment(step->process->ledger, record->alloc.memory,
                                   record->alloc.stack);
}

/* `step` names a GPU. Returns false if it is no such allocation, be it made or refused. A point
 * of a summary gives its label, and no size or stack. */
static inline bool allocation_read(struct allocation *allocation, const struct step *step)
{
    const struct record *record = step->record;
    bool has_failed = record_is_out_of_memory(record);
    uint64_t bytes = record->tensor.bytes, stack = record->tensor.stack;
    if (record->type == VLMT_POINT) {
        *allocation = (struct allocation){step, .label = step->process->ledger->last_label,
                                          .usage = step->usage};
        return record->point.label;
    }
    if (record->type != VLMT_TENSOR) {
        if ((record->type != VLMT_ALLOC && !has_failed) ||
            memory_is_on_host(has_failed ? record->failure.memory : record->alloc.memory) ||
            allocation_is_segment(step))
            return false;
        bytes = has_failed ? record->failure.bytes : record->alloc.bytes;
        stack = has_failed ? record->failure.stack : record->alloc.stack;
    }
    *allocation =
        (struct allocation){step,
                            bytes,
                            (uint32_t)stack,
                            ledger_label(step->process->ledger, (uint32_t)stack, step->thread),
                            step->usage,
                            has_failed};
    return true;
}
