/* The summary of a stretch: the moments in it that a report draws on, and its samples. With that, a
 * reader need not replay the stretch. For the writer's thread. */
#pragma once

#include "common/ledger/ledger.h"

/* Takes each record of the stream, once the ledger has. */
void highlights_see(struct ledger *ledger, const struct record *record, uint64_t thread_id);

struct summary {
    struct record head; /* but for the position and the sum, which the caller knows */
    const uint8_t *records;
    size_t size; /* at most half of the smallest ring */
};

/* Ends the stretch, and begins the next. The result is valid until the next record is seen. */
struct summary highlights_end(struct ledger *ledger);
