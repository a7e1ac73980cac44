/* Keeps each GPU's peak of what is in use. */
#include "analyzer/measure/tightest.h"

static void see(struct observer *observer, const struct step *step)
{
    struct tightest *tightest = observer->subject;
    if (!step->gpu)
        return;
    while (tightest->gpus.count <= step->gpu->index)
        LIST_ADD(tightest->gpus);
    struct tightest_gpu *gpu = &tightest->gpus.items[step->gpu->index];
    gauge_see(&gpu->gauge, step);
    if (step->time_us < tightest->since_us && gpu->held_bytes) {
        /* What stands when that time comes counts too. */
        *gpu = (struct tightest_gpu){.gauge = gpu->gauge};
    }
    keep_larger(&gpu->held_bytes, step->usage->held_bytes);
    if (usage_in_use(step->usage) >= usage_in_use(&gpu->usage)) {
        gpu->usage = *step->usage;
        gpu->beyond_bytes = gpu->gauge.beyond_bytes;
    }
}

static void end(struct observer *observer, struct replay *replay)
{
    (void)replay;
    FOR_EACH (gpu, ((struct tightest *)observer->subject)->gpus)
        keep_larger(&gpu->beyond_bytes, gpu->gauge.beyond_bytes);
}

struct observer tightest_observer(struct tightest *tightest)
{
    return (struct observer){tightest, .see = see, .end = end,
                             .interests = SEES_ALLOCATIONS | SEES_THE_REST};
}
