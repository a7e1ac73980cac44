/* Takes the address map of each of a GPU's users. */
#include "analyzer/measure/slack_segments.h"

#include <stdlib.h>

static int most_unused_first(const void *left, const void *right)
{
    const struct slack_segment *a = left, *b = right;
    return COMPARE(b->unused_bytes, a->unused_bytes);
}

static uint64_t reach(struct observer *observer, struct replay *replay, const struct step *step)
{
    (void)step;
    struct slack_segments *segments = observer->subject;
    FOR_EACH (user, segments->gpu->users) {
        const struct replay_process *process = &replay->processes.items[user->process->index];
        if (process->is_gone)
            continue;
        struct address_map *map = keep_zeroed(1, sizeof *map);
        *map = address_map_take(process->ledger, user->ordinal);
        FOR_EACH (segment, map->segments)
            if (segment->is_carved && segment->used_bytes < segment->bytes)
                *LIST_ADD(segments->all) = (struct slack_segment){
                    process->original, map, segment, segment->bytes - segment->used_bytes};
    }
    LIST_SORT(segments->all, most_unused_first);
    return 0;
}

struct observer slack_segments_observer(struct slack_segments *segments,
                                        const struct replay_gpu *gpu, uint64_t step)
{
    segments->gpu = gpu;
    return (struct observer){segments, .reach = reach, .due_step = step};
}
