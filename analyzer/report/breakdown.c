/* Leaves out what is too small to matter, and works out the shares. */
#include "analyzer/report/breakdown.h"

#include <stdlib.h>
#include <string.h>

static struct breakdown_row *add_row(breakdown *rows, enum series series, uint64_t bytes,
                                     bool knows_others)
{
    struct breakdown_row *row = LIST_ADD(*rows);
    *row = (struct breakdown_row){series, series_title(series, knows_others), "", .bytes = bytes};
    return row;
}

static void add_if_notable(breakdown *rows, enum series series, uint64_t bytes, bool knows_others)
{
    if (bytes >= LEAST_ROW_BYTES)
        add_row(rows, series, bytes, knows_others);
}

static void add_untracked(breakdown *rows, const struct replay_gpu *gpu, uint64_t bytes,
                          bool knows_others)
{
    if (bytes >= LEAST_ROW_BYTES && gpu->is_integrated)
        add_row(rows, SERIES_UNTRACKED, bytes, knows_others)->title = "Host, CUDA context";
    else
        add_if_notable(rows, SERIES_UNTRACKED, bytes, knows_others);
}

static void add_shares(breakdown rows, uint64_t total_bytes, unsigned most_percent)
{
    FOR_EACH (row, rows) {
        row->percent = (unsigned)smaller(percent_of(row->bytes, total_bytes), most_percent);
        row->share = row->bytes && !row->percent ? "<1%" : format("%u%%", row->percent);
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct breakdown_row *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->title, b->title);
}

breakdown breakdown_of(const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    const struct failure *failure = gpu == report->focus ? report->shown_failure : NULL;
    bool knows_others = gpu->others_view == OTHERS_KNOWN;
    breakdown rows = {0};
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        uint64_t bytes = gpu->usage.phase_bytes[phase];
        if (failure && failure->label.phase == phase && !memory_is_on_host(failure->memory))
            add_row(&rows, phase, bytes, knows_others)->has_failed = true;
        else
            add_if_notable(&rows, phase, bytes, knows_others);
    }
    LIST_SORT(rows, largest_first);
    add_if_notable(&rows, SERIES_CACHED, gpu->usage.cached_bytes, knows_others);
    add_untracked(&rows, gpu->gpu, gpu->untracked_bytes, knows_others);
    add_if_notable(&rows, SERIES_OTHERS, gpu->others_bytes, knows_others);
    add_if_notable(&rows, SERIES_OFF_GPU, gpu->oversubscribed_bytes, knows_others);
    if (gpu->is_total_known) {
        add_if_notable(&rows, SERIES_FREE, gpu->free_bytes, knows_others);
        FOR_EACH (row, rows)
            if (row->series == SERIES_FREE && !gpu->is_free_measured)
                row->title = "Free or untracked";
        add_shares(rows, gpu->total_bytes, UINT32_MAX);
    }
    return rows;
}

holder_list breakdown_holders(const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    holder_list listed = {0};
    FOR_EACH (holder, gpu->holders)
        if (listed.count < report->holder_limit && holder->bytes >= LEAST_ROW_BYTES)
            *LIST_ADD(listed) = *holder;
    return listed;
}

breakdown breakdown_of_live(const struct live_gpu *gpu)
{
    breakdown rows = {0};
    for (int i = 0; i < PHASE_COUNT; i++)
        add_if_notable(&rows, stacking_order[i], gpu->usage.phase_bytes[stacking_order[i]], false);
    add_if_notable(&rows, SERIES_CACHED, gpu->usage.cached_bytes, false);
    add_untracked(&rows, gpu->gpu, gpu->beyond_bytes, false);
    if (gpu->gpu->total_bytes) {
        add_if_notable(&rows, SERIES_FREE, gpu->free_bytes, false);
        add_shares(rows, gpu->gpu->total_bytes, 999);
    }
    return rows;
}
