/* A reader gives a state only where the events before it are missing, or were skipped. */
#include "analyzer/measure/gaps.h"

static void see(struct observer *observer, const struct step *step)
{
    gap_list *gaps = observer->subject;
    if (step->record->type == VLMT_STATE && !step->process->skipped)
        *LIST_ADD(*gaps) =
            (struct gap){step->process->original, step->process->last_event_us, step->time_us};
}

struct observer gaps_observer(gap_list *gaps)
{
    return (struct observer){gaps, .see = see, .interests = SEES_THE_REST};
}

struct gap gaps_by_thinning(gap_list gaps, const struct replay_process *process)
{
    struct gap whole = {process, UINT64_MAX, 0};
    FOR_EACH (gap, gaps) {
        if (gap->process == process &&
            process->trace->header.ending & (VLMT_THINNED | VLMT_RESUMED)) {
            whole.start_us = smaller(whole.start_us, gap->start_us);
            keep_larger(&whole.end_us, gap->end_us);
        }
    }
    return whole;
}
