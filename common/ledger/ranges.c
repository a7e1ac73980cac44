/* Finds the range at an address: by a hint for its page, or else in a tree. */
#include "common/ledger/ranges.h"

#include <search.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/ledger/core.h"

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

struct range *ranges_find(const struct ledger *ledger, uint64_t start, uint64_t end)
{
    struct range probe;
    probe.start = start;
    probe.end = end;
    struct range **found = start < end ? tfind(&probe, &ledger->ranges, compare_ranges) : NULL;
    return found ? *found : NULL;
}

struct range *ranges_at(struct ledger *ledger, uint64_t address)
{
    struct range **hint = ranges_hint(ledger, address);
    if (*hint && address >= (*hint)->start && address < (*hint)->end)
        return *hint;
    *hint = ranges_find(ledger, address, address + 1);
    if (*hint)
        (*hint)->is_hinted = true;
    return *hint;
}

static void forget_hints(struct ledger *ledger, const struct range *range)
{
    uint64_t first = range->start >> LEDGER_PAGE_SHIFT,
             last = (range->end - 1) >> LEDGER_PAGE_SHIFT;
    for (uint64_t page = first; page <= last && page < first + LEDGER_RANGE_HINTS; page++)
        ledger->range_hints[page % LEDGER_RANGE_HINTS] = NULL;
}

struct range *ranges_add(struct ledger *ledger, struct block *block, uint64_t start, uint64_t bytes)
{
    struct range *range = start + bytes > start ? core_new_item(ledger, sizeof *range) : NULL;
    if (!range)
        return NULL;
    *range = (struct range){.start = start, .end = start + bytes, .block = block};
    if (!tsearch(range, &ledger->ranges, compare_ranges)) {
        core_note_no_memory(ledger);
        free(range);
        return NULL;
    }
    block->mappings++;
    ledger->range_count++;
    DL_PREPEND(block->ranges, range);
    return range;
}

void ranges_remove(struct ledger *ledger, struct range *range)
{
    tdelete(range, &ledger->ranges, compare_ranges);
    range->block->mappings--;
    ledger->range_count--;
    DL_DELETE(range->block->ranges, range);
    if (range->is_hinted)
        forget_hints(ledger, range);
    free(range);
}

void ranges_clear(struct ledger *ledger)
{
    tdestroy(ledger->ranges, free);
    ledger->ranges = NULL;
    memset(ledger->range_hints, 0, sizeof ledger->range_hints);
    ledger->range_count = 0;
}
