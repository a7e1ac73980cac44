/* Samples a replay. */
#include "analyzer/measure/timeline.h"

#include <string.h>

enum {
    FINEST_SLOT_US = 10,
    FOCUS_SHARE = 12, /* near the focus, a slot is this share of its distance from there */
};

static struct track *track_of(struct timeline *timeline, const struct replay_gpu *gpu)
{
    while (timeline->tracks.count <= gpu->index)
        (void)LIST_ADD(timeline->tracks);
    return &timeline->tracks.items[gpu->index];
}

static void add_point(struct track *track, const struct point *point)
{
    struct point last =
        track->points.count ? track->points.items[track->points.count - 1] : (struct point){0};
    if (point->step && (memcmp(&last.usage, &point->usage, sizeof last.usage) != 0 ||
                        last.beyond_bytes != point->beyond_bytes || last.stage != point->stage)) {
        struct point *added = LIST_ADD(track->points);
        *added = *point;
        keep_larger(&added->time_us, last.time_us);
    }
}

static void close_slot(struct timeline *timeline)
{
    const struct replay *replay = timeline->replay;
    FOR_EACH (gpu, replay->gpus) {
        struct track *track = track_of(timeline, *gpu);
        bool is_held_first = track->most_held.step < track->most_used.step;
        add_point(track, is_held_first ? &track->most_held : &track->most_used);
        add_point(track, is_held_first ? &track->most_used : &track->most_held);
        add_point(track, &(struct point){replay->time_us, replay->steps, *replay_usage(*gpu),
                                         track->beyond_bytes, track->stage});
        track->most_held = track->most_used = (struct point){0};
    }
}

static uint64_t next_slot(void *argument, uint64_t time_us)
{
    struct timeline *timeline = argument;
    close_slot(timeline);
    /* A header can understate how long its trace is. */
    if (time_us > timeline->end_us)
        keep_larger(&timeline->slot_us, (time_us - timeline->end_us) / 16);
    uint64_t slot_us = timeline->slot_us, focus_us = timeline->focus_us;
    if (focus_us)
        slot_us = smaller(slot_us,
                          (larger(focus_us, time_us) - smaller(focus_us, time_us)) / FOCUS_SHARE);
    slot_us = larger(slot_us, FINEST_SLOT_US);
    return time_us + smaller(slot_us, UINT64_MAX - time_us);
}

void timeline_begin(struct timeline *timeline, struct replay *replay, size_t slots,
                    uint64_t focus_us)
{
    *timeline = (struct timeline){.start_us = UINT64_MAX, .replay = replay, .focus_us = focus_us};
    FOR_EACH (process, replay->processes) {
        const struct vlmt_header *header = &process->trace->header;
        timeline->start_us = smaller(timeline->start_us, header->start_time_us);
        keep_larger(&timeline->end_us, header->start_time_us + header->alive_us);
    }
    timeline->slot_us = less_by(timeline->end_us, timeline->start_us) / slots;
    replay->alarm = next_slot;
    replay->alarm_argument = timeline;
    replay->alarm_us = 0;
}

void timeline_see(struct timeline *timeline, const struct step *step, const struct usage *usage)
{
    struct track *track = track_of(timeline, step->gpu);
    const struct record *record = step->record;
    const struct ledger *ledger = step->process->ledger;
    if (record->type == VLMT_TENSOR)
        track->stage = ledger->last_label.stage;
    else if (record->type == VLMT_ALLOC)
        track->stage = ledger_label(ledger, record->alloc.stack, step->thread).stage;
    else if (record_is_reading(record))
        track->beyond_bytes =
            less_by(record->reading.total_bytes - record->reading.free_bytes, usage->held_bytes);

    bool is_most_held = usage_exceeds(usage, &track->most_held.usage);
    bool is_most_used = usage_in_use(usage) > usage_in_use(&track->most_used.usage);
    if (!is_most_held && !is_most_used)
        return;
    struct point point = {step->time_us, step->number, *usage, track->beyond_bytes, track->stage};
    if (is_most_held)
        track->most_held = point;
    if (is_most_used)
        track->most_used = point;
}

void timeline_end(struct timeline *timeline)
{
    close_slot(timeline);
    keep_larger(&timeline->end_us, larger(timeline->replay->time_us, timeline->start_us + 1));
    timeline->replay->alarm = NULL;
}

struct timeline *timeline_make(struct launch_files *launch, size_t slots, uint64_t focus_us,
                               const uint64_t *steps)
{
    struct timeline *timeline = keep_zeroed(1, sizeof *timeline);
    struct replay *replay = replay_new(launch);
    timeline_begin(timeline, replay, slots, focus_us);
    for (struct step step; replay_step(replay, &step);) {
        if (step.gpu)
            timeline_see(timeline, &step, replay_usage(step.gpu));
        if (step.number == *steps)
            close_slot(timeline);
        while (step.number >= *steps)
            steps++;
    }
    timeline_end(timeline);
    replay_free(replay);
    return timeline;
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
