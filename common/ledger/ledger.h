/* Replays one process's records into who holds what on each GPU.
 *
 * There are two ledgers. Blocks are what CUDA handed out; tensors are what PyTorch carved from
 * them. A block's bytes belong to its own phase until a tensor is placed in it, and from then on to
 * its live tensors, the rest being cached. The tracer runs this for its notice on stderr and the
 * analyzer for the report, so the two agree. A ledger belongs to one thread at a time. */
#pragma once

#include "common/ledger/types.h"

/* Returns NULL without memory. Borrows `rules`. */
struct ledger *ledger_new(const struct rules *rules);
void ledger_free(struct ledger *ledger);

/* Frees the most of its memory, once its process has ended. Only its totals can then be read. */
void ledger_drop_tensors(struct ledger *ledger);

/* Takes any record, in the trace's order. `thread` is the one that wrote it. */
void ledger_apply(struct ledger *ledger, const struct record *record, uint64_t thread);

/* Its first step, for a tensor or its free in the usual case: activations, within one
 * segment that has held others. Returns false, having done nothing, in any other. */
bool ledger_try_tensor(struct ledger *ledger, const struct record *record);

/* How many blocks, mappings, tensors, pools and contexts it holds. */
uint64_t ledger_item_count(const struct ledger *ledger);

/* Gives the records of a state, from which any ledger that has the same definitions can go on. */
void ledger_save(const struct ledger *ledger, ledger_sink *sink, void *argument);

/* Takes the phases and the points of a summary, in place of events. A point sets a device's usage,
 * and until the next state nothing else can be relied on. */
void ledger_take_summary(struct ledger *ledger, const struct record *record);

/* Whether a block, or a failed call for one, is PyTorch's, for a segment to put tensors in. */
bool ledger_is_segment(const struct ledger *ledger, uint64_t memory, uint64_t stack);

/* The label of what `thread` would allocate from `stack` now. */
struct label ledger_label(const struct ledger *ledger, uint64_t stack, uint64_t thread);

/* Calls `visit` for each live block and tensor. Their bytes add up to the phases' totals. */
void ledger_visit(const struct ledger *ledger, void (*visit)(const struct holding *, void *),
                  void *argument);

/* Where things lie. A tensor counts only as far as it lies in segments. */
struct extent {
    enum extent_kind {
        EXTENT_SEGMENT, /* belongs to its tensors, and the rest of it is cached */
        EXTENT_TENSOR,
        EXTENT_WHOLE, /* belongs to its own phase */
    } kind;
    uint64_t address; /* 0 if it has none */
    struct holding holding;
    bool is_mapped; /* by the program, as a page of an expandable segment is */
};
void ledger_visit_extents(const struct ledger *ledger, void (*visit)(const struct extent *, void *),
                          void *argument);
