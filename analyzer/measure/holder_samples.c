/* Replays a launch, and sums the holders at the chosen steps. */
#include "analyzer/measure/holder_samples.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/measure/holders.h"

enum {
    VISITS_A_STEP = 4, /* a sample visits all that is live, so a huge ledger gets fewer */
    FREE_VISITS = 20 * 1000 * 1000,
};

struct appointment {
    uint64_t step;
    size_t gpu, point;
};
typedef LIST(struct appointment) appointment_list;

static void choose(appointment_list *appointments, const struct track *track, size_t gpu,
                   size_t limit)
{
    const struct point *points = track->points.items;
    size_t run = (track->points.count + limit - 1) / limit;
    for (size_t first = 0; first < track->points.count; first += run) {
        size_t best = first;
        for (size_t at = first; at < first + run && at < track->points.count; at++)
            best = usage_in_use(&points[at].usage) >= usage_in_use(&points[best].usage) ? at : best;
        *LIST_ADD(*appointments) = (struct appointment){points[best].step, gpu, best};
    }
}

static int earliest_first(const void *left, const void *right)
{
    const struct appointment *a = left, *b = right;
    return a->step != b->step ? COMPARE(a->step, b->step) : COMPARE(a->point, b->point);
}

/* Returns how many allocations it visited. */
static uint64_t take(struct holder_sample *sample, const struct replay_gpu *summarized,
                     const struct replay_gpu *gpu)
{
    const void *mark = keep_mark();
    struct gpu_snapshot snapshot = {.gpu = summarized};
    uint64_t visits = 0;
    holders_gather(&snapshot, gpu);
    FOR_EACH (holder, snapshot.holders) {
        visits += holder->count;
        if (sample->holder_count < SAMPLE_HOLDERS)
            sample->holders[sample->holder_count++] = *holder;
    }
    keep_no_more(mark);
    return visits;
}

holder_sample_list *holder_samples_take(const struct launch_summary *summary,
                                        const struct timeline *timeline, size_t limit)
{
    holder_sample_list *samples = keep_zeroed(summary->gpus.count, sizeof *samples);
    appointment_list appointments = {0};
    for (size_t gpu = 0; gpu < summary->gpus.count && gpu < timeline->tracks.count; gpu++)
        choose(&appointments, &timeline->tracks.items[gpu], gpu, limit);
    LIST_SORT(appointments, earliest_first);

    struct replay *replay = replay_new(summary->launch);
    struct step step = {0};
    uint64_t visits = 0;
    FOR_EACH (due, appointments) {
        while (step.number < due->step && replay_step(replay, &step))
            continue;
        if (due->gpu >= replay->gpus.count || visits > FREE_VISITS + VISITS_A_STEP * step.number)
            continue;
        /* A point may show a process's death, which is no step. */
        const struct usage *usage =
            &timeline->tracks.items[due->gpu].points.items[due->point].usage;
        if (memcmp(usage, replay_usage(replay->gpus.items[due->gpu]), sizeof *usage) != 0)
            continue;
        struct holder_sample *sample = LIST_ADD(samples[due->gpu]);
        sample->point = due->point;
        visits += take(sample, summary->replay->gpus.items[due->gpu], replay->gpus.items[due->gpu]);
    }
    replay_free(replay);
    return samples;
}
