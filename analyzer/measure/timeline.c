/* Samples a replay. */
#include "analyzer/measure/timeline.h"

#include <stdlib.h>
#include <string.h>

enum {
    FINEST_SLOT_US = 10,
    FOCUS_SHARE = 12, /* near the focus, a slot is this share of its distance from there */
    CLOSE_UP_SLOTS_A_SHARE = 16, /* a close-up has a finer share, the more slots there are */
    CLOSE_UP_STEPS = 4096,       /* more than a process takes in one tick of the kernel */
    SAME_TIME_US = 1000,         /* no time in a trace is better than this */
};

/* The points of a slot, which are also the sampler's bookmarks. */
enum role {
    MOST_HELD,
    MOST_USED,
    LAST,
};
_Static_assert((int)LAST < (int)HOLDER_BOOKMARKS, "each point of a slot has a bookmark");

static struct track *track_of(struct timeline *timeline, size_t gpu)
{
    while (timeline->tracks.count <= gpu)
        (void)LIST_ADD(timeline->tracks);
    return &timeline->tracks.items[gpu];
}

/* Returns the new point, or NULL if it would show nothing new. */
static struct point *add_point(struct track *track, const struct point *point)
{
    struct point last =
        track->points.count ? track->points.items[track->points.count - 1] : (struct point){0};
    if (!point->step || (!memcmp(&last.usage, &point->usage, sizeof last.usage) &&
                         last.gauge.beyond_bytes == point->gauge.beyond_bytes &&
                         last.gauge.stage == point->gauge.stage))
        return NULL;
    struct point *added = LIST_ADD(track->points);
    *added = *point;
    keep_larger(&added->time_us, last.time_us);
    return added;
}

/* `gpu` is NULL if the points need no sample. */
static void close_slot(struct timeline *timeline, struct track *track, const struct replay_gpu *gpu,
                       const struct point *last)
{
    const struct point *points[] = {
        [MOST_HELD] = &track->most_held, [MOST_USED] = &track->most_used, [LAST] = last};
    bool is_held_first = track->most_held.step < track->most_used.step;
    const enum role order[] = {is_held_first ? MOST_HELD : MOST_USED,
                               is_held_first ? MOST_USED : MOST_HELD, LAST};
    for (size_t i = 0; i <= LAST; i++) {
        struct point *added = add_point(track, points[order[i]]);
        /* A point may show a process's death, which is no step. */
        if (!added || !gpu || (order[i] == LAST && gpu->death_step == added->step))
            continue;
        if (order[i] == LAST)
            holder_sampler_bookmark(timeline->sampler, gpu, LAST);
        added->holders = holder_sampler_take(timeline->sampler, gpu, order[i], added->step);
    }
    track->most_held = track->most_used = (struct point){0};
}

static void close_slots(struct timeline *timeline, const struct replay *replay)
{
    FOR_EACH (gpu, replay->gpus) {
        struct track *track = track_of(timeline, (*gpu)->index);
        close_slot(
            timeline, track, timeline->sampler ? *gpu : NULL,
            &(struct point){replay->time_us, replay->steps, *gpu_usage(*gpu), track->gauge, NULL});
    }
}

/* When the slot ends that begins at `time_us`. */
static uint64_t slot_end_us(const struct timeline *timeline, uint64_t time_us)
{
    uint64_t slot_us = timeline->slot_us, focus_us = timeline->plan.focus_us;
    uint64_t share = FOCUS_SHARE;
    if (timeline->plan.close_up_step && time_us < focus_us)
        keep_larger(&share, timeline->plan.slots / CLOSE_UP_SLOTS_A_SHARE);
    if (focus_us)
        slot_us =
            smaller(slot_us, (larger(focus_us, time_us) - smaller(focus_us, time_us)) / share);
    slot_us = larger(slot_us, FINEST_SLOT_US);
    return time_us + smaller(slot_us, UINT64_MAX - time_us);
}

/* The first of the plan's ends after `step`, or 0. */
static uint64_t next_end(const struct timeline *timeline, uint64_t step)
{
    uint64_t next = 0;
    FOR_EACH (end, timeline->plan.ends)
        if (*end > step && (!next || *end < next))
            next = *end;
    return next;
}

static void begin(struct observer *observer, struct replay *replay)
{
    struct timeline *timeline = observer->subject;
    timeline->start_us = UINT64_MAX;
    FOR_EACH (process, replay->processes) {
        const struct vlmt_header *header = &process->trace->header;
        timeline->start_us = smaller(timeline->start_us, header->start_time_us);
        keep_larger(&timeline->end_us, header->start_time_us + header->alive_us);
    }
    timeline->slot_us = less_by(timeline->end_us, timeline->start_us) / timeline->plan.slots;
    timeline->sampler = timeline->plan.samples_holders ? holder_sampler_new(replay) : NULL;
    if (timeline->plan.gpu_count)
        track_of(timeline, timeline->plan.gpu_count - 1);
    observer->due_step = next_end(timeline, 0);
}

__attribute__((noinline)) static void keep_point(const struct timeline *timeline,
                                                 struct track *track, enum role role,
                                                 const struct step *step)
{
    *(role == MOST_HELD ? &track->most_held : &track->most_used) =
        (struct point){step->time_us, step->number, *step->usage, track->gauge, NULL};
    if (timeline->sampler)
        holder_sampler_bookmark(timeline->sampler, step->gpu, role);
}

static void see(struct observer *observer, const struct step *step)
{
    struct timeline *timeline = observer->subject;
    if (!step->gpu)
        return;
    struct track *track = track_of(timeline, step->gpu->index);
    gauge_see(&track->gauge, step);
    if (usage_exceeds(step->usage, &track->most_held.usage))
        keep_point(timeline, track, MOST_HELD, step);
    if (usage_in_use(step->usage) > usage_in_use(&track->most_used.usage))
        keep_point(timeline, track, MOST_USED, step);
}

static uint64_t wake(struct observer *observer, struct replay *replay, uint64_t time_us)
{
    struct timeline *timeline = observer->subject;
    close_slots(timeline, replay);
    /* A header can understate how long its trace is. */
    if (time_us > timeline->end_us)
        keep_larger(&timeline->slot_us, (time_us - timeline->end_us) / 16);
    return slot_end_us(timeline, time_us);
}

static uint64_t reach(struct observer *observer, struct replay *replay, const struct step *step)
{
    close_slots(observer->subject, replay);
    return next_end(observer->subject, step->number);
}

static void end(struct observer *observer, struct replay *replay)
{
    struct timeline *timeline = observer->subject;
    close_slots(timeline, replay);
    keep_larger(&timeline->end_us, larger(replay->time_us, timeline->start_us + 1));
}

struct observer timeline_observer(struct timeline *timeline, struct timeline_plan plan)
{
    /* Tensors of one tick have one time, so only their steps can part them. */
    for (uint64_t back = 1; back < smaller(plan.close_up_step, CLOSE_UP_STEPS);
         back += 1 + back / FOCUS_SHARE)
        *LIST_ADD(plan.ends) = plan.close_up_step - back;
    *timeline = (struct timeline){.plan = plan};
    return (struct observer){timeline,
                             .begin = begin,
                             .see = see,
                             .end = end,
                             .reach = reach,
                             .wake = wake,
                             .interests = SEES_ALLOCATIONS | SEES_THE_REST};
}

static void coarsen_track(struct timeline *coarse, struct track *into, const struct track *from)
{
    uint64_t until_us = 0;
    FOR_EACH (point, from->points) {
        if (point->time_us >= until_us)
            until_us = slot_end_us(coarse, point->time_us);
        if (usage_exceeds(&point->usage, &into->most_held.usage))
            into->most_held = *point;
        if (usage_in_use(&point->usage) > usage_in_use(&into->most_used.usage))
            into->most_used = *point;
        uint64_t end_step = next_end(coarse, point->step - 1);
        if (point == &from->points.items[from->points.count - 1] || point[1].time_us >= until_us ||
            (end_step && point[1].step > end_step))
            close_slot(coarse, into, NULL, point);
    }
}

const struct timeline *timeline_coarsen(const struct timeline *timeline, size_t slots)
{
    if (slots >= timeline->plan.slots)
        return timeline;
    struct timeline *coarse = keep_zeroed(1, sizeof *coarse);
    *coarse = (struct timeline){timeline->start_us, timeline->end_us, .plan = timeline->plan,
                                .slot_us = less_by(timeline->end_us, timeline->start_us) / slots};
    coarse->plan.slots = slots;
    for (size_t gpu = 0; gpu < timeline->tracks.count; gpu++)
        coarsen_track(coarse, track_of(coarse, gpu), &timeline->tracks.items[gpu]);
    return coarse;
}

size_t timeline_column_of(const struct timeline *timeline, uint64_t time_us, size_t count)
{
    double share = (double)less_by(time_us, timeline->start_us) /
                   (double)larger(less_by(timeline->end_us, timeline->start_us), 1);
    return share < 1 ? (size_t)(share * (double)count) : count - 1;
}

struct column *timeline_columns(const struct timeline *timeline, size_t gpu, size_t count)
{
    struct column *columns = keep_zeroed(count, sizeof *columns);
    const struct track *track = &timeline->tracks.items[gpu];
    FOR_EACH (point, track->points) {
        bool is_last = point == track->points.items + track->points.count - 1;
        size_t last = timeline_column_of(timeline, is_last ? UINT64_MAX : point[1].time_us, count);
        for (size_t at = timeline_column_of(timeline, point->time_us, count); at <= last; at++) {
            struct column *column = &columns[at];
            keep_larger(&column->held_bytes, point->usage.held_bytes);
            if (!column->fullest ||
                usage_in_use(&point->usage) > usage_in_use(&column->fullest->usage))
                column->fullest = point;
        }
    }
    return columns;
}

point_list track_sampled_points(const struct track *track, size_t limit)
{
    point_list chosen = {0};
    const struct point *points = track->points.items;
    size_t group = (track->points.count + limit - 1) / limit;
    for (size_t first = 0; first < track->points.count; first += group) {
        size_t best = first;
        for (size_t at = first; at < first + group && at < track->points.count; at++)
            best = usage_in_use(&points[at].usage) >= usage_in_use(&points[best].usage) ? at : best;
        if (points[best].holders)
            *LIST_ADD(chosen) = &points[best];
    }
    return chosen;
}

double *track_spread_times_us(const struct track *track, uint64_t start_us)
{
    const struct point *points = track->points.items;
    size_t count = track->points.count;
    double *times_us = keep_zeroed(count, sizeof *times_us);
    for (size_t first = 0, next = 0; first < count; first = next) {
        uint64_t time_us = points[first].time_us;
        while (next < count && points[next].time_us == time_us)
            next++;
        uint64_t room_us =
            next < count ? smaller(points[next].time_us - time_us, SAME_TIME_US) : SAME_TIME_US;
        for (size_t at = first; at < next; at++)
            times_us[at] = (double)less_by(time_us, start_us) +
                           (double)(room_us * (at - first + 1)) / (double)(next - first + 1);
    }
    return times_us;
}

bool track_has_phase(const struct track *track, enum phase phase)
{
    FOR_EACH (point, track->points)
        if (point->usage.phase_bytes[phase])
            return true;
    return false;
}
