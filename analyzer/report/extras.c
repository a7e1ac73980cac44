/* Sets up an observer for each extra. */
#include "analyzer/report/extras.h"

#include <stdlib.h>

static struct timeline_plan plan_timeline(const struct extras_request *request)
{
    gpu_summary_list gpus = request->summary->gpus;
    struct timeline_plan plan = {.slots = request->wanted.timeline_slots(larger(gpus.count, 1)),
                                 .focus_us = gpu_summary_time_us(gpus, request->moment),
                                 .gpu_count = gpus.count,
                                 .samples_holders = request->wanted.samples_holders};
    if (request->wanted.has_close_up && request->moment.kind == AT_FAILURE)
        plan.close_up_step = request->moment.step;
    for (size_t i = 0; i < gpus.count; i++)
        *LIST_ADD(plan.ends) = request->gpus[i].step;
    return plan;
}

void extras_observe(struct extras *extras, const struct extras_request *request,
                    observer_list *observers)
{
    const struct extras_wanted *wanted = &request->wanted;
    const struct failure *failure = &request->summary->failures.fatal;
    if (wanted->timeline_slots)
        *LIST_ADD(*observers) = timeline_observer(&extras->timeline, plan_timeline(request));
    if (wanted->has_slack_segments && failure->step)
        *LIST_ADD(*observers) =
            slack_segments_observer(&extras->slack_segments, failure->gpu, failure->step);
    gpu_summary_list gpus = request->summary->gpus;
    extras->phase_peaks = keep_zeroed(gpus.count, sizeof *extras->phase_peaks);
    for (size_t i = 0; wanted->has_phase_peaks && i < gpus.count; i++)
        *LIST_ADD(*observers) = phase_peaks_observer(&extras->phase_peaks[i], &gpus.items[i]);
    for (size_t i = 0; wanted->has_map_changes && i < request->summary->gpus.count; i++) {
        const struct gpu_snapshot *gpu = &request->gpus[i];
        FOR_EACH (user, gpu->gpu->users)
            *LIST_ADD(extras->users) = (struct followed_user){
                gpu, (size_t)(user - gpu->gpu->users.items), {*user, .last_step = gpu->step}};
    }
    FOR_EACH (user, extras->users)
        *LIST_ADD(*observers) = map_changes_observer(&user->changes, request->step_limit);
}

static int in_order(const void *left, const void *right)
{
    const struct followed_user *a = left, *b = right;
    int order = gpu_compare(a->gpu->gpu, b->gpu->gpu);
    return order ? order : COMPARE(a->place, b->place);
}

/* A view may have renamed the hosts. */
void extras_end(struct extras *extras)
{
    LIST_SORT(extras->users, in_order);
}
