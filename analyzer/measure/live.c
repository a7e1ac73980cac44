/* Samples each holder's bytes at intervals of the trace's own time. */
#include "analyzer/measure/live.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/measure/allocation.h"
#include "analyzer/replay/seeking.h"
#include "common/base/hash.h"
#include "common/base/text.h"

enum {
    SAMPLES = 12,
    THIRD = SAMPLES / 3,
    MIN_INTERVAL_US = SECOND_US / 10,
    MAX_INTERVAL_US = 5 * SECOND_US,
};

/* Oldest first, and then the present. */
typedef uint64_t samples[SAMPLES + 1];

struct trend {
    struct trend_key {
        uint32_t gpu, process, stack, phase;
    } key;
    samples bytes;
    UT_hash_handle hh;
};

struct gpu_trend {
    struct gauge gauge;
    uint64_t peak_bytes, failures;
    samples used_bytes;
    struct last_minute minute;
};

struct live {
    const struct launch_files *launch;
    struct replay *replay;
    bool follows_growth;
    struct observer observers[2]; /* for the trends, and for the last minute */
    LIST(struct gpu_trend) gpus;
    struct trend *trends;
    samples times_us;
    size_t sample_count;
    const struct replay_process *visited;
};

static inline struct gpu_trend *trend_of_gpu(struct live *live, const struct replay_gpu *gpu)
{
    while (live->gpus.count <= gpu->index)
        (void)LIST_ADD(live->gpus);
    return &live->gpus.items[gpu->index];
}

static void add_holding(const struct holding *holding, void *argument)
{
    struct live *live = argument;
    const struct replay_gpu *gpu = live->visited->gpus[holding->device];
    struct trend_key key = {gpu ? (uint32_t)gpu->index : UINT32_MAX, (uint32_t)live->visited->index,
                            holding->stack, holding->label.phase};
    struct trend *trend;
    HASH_FIND(hh, live->trends, &key, sizeof key, trend);
    if (!trend) {
        trend = need(calloc(1, sizeof *trend));
        trend->key = key;
        HASH_ADD(hh, live->trends, key, sizeof key, trend);
        need(trend->hh.tbl);
    }
    trend->bytes[SAMPLES] += holding->bytes;
    /* What an engine takes as it starts does not go on growing. */
    if (gpu && !stage_is_start_up(holding->label.stage) && !phase_is_weights(holding->label.phase))
        trend_of_gpu(live, gpu)->used_bytes[SAMPLES] += holding->bytes;
}

static void measure(struct live *live)
{
    for (struct trend *trend = live->trends; trend; trend = trend->hh.next)
        trend->bytes[SAMPLES] = 0;
    FOR_EACH (gpu, live->replay->gpus)
        trend_of_gpu(live, *gpu)->used_bytes[SAMPLES] = 0;
    FOR_EACH (process, live->replay->processes) {
        live->visited = process;
        if (!process->is_gone)
            ledger_visit(process->ledger, add_holding, live);
    }
}

static void shift(samples values)
{
    memmove(values, values + 1, SAMPLES * sizeof *values);
}

static uint64_t interval_at(const struct live *live, uint64_t time_us)
{
    uint64_t age_us = less_by(time_us, live->launch->start_us);
    return smaller(larger(age_us / (2 * SAMPLES), MIN_INTERVAL_US), MAX_INTERVAL_US);
}

static uint64_t take_samples(struct observer *observer, struct replay *replay, uint64_t time_us)
{
    (void)replay;
    struct live *live = observer->subject;
    uint64_t due_us = larger(observer->alarm_us, less_by(time_us, SAMPLES * MAX_INTERVAL_US));
    measure(live);
    for (; due_us <= time_us && due_us < UINT64_MAX / 2; due_us += interval_at(live, due_us)) {
        live->times_us[SAMPLES] = due_us;
        live->sample_count++;
        shift(live->times_us);
        FOR_EACH (gpu, live->gpus)
            shift(gpu->used_bytes);
        for (struct trend *trend = live->trends; trend; trend = trend->hh.next)
            shift(trend->bytes);
    }
    return due_us > time_us ? due_us : UINT64_MAX;
}

static uint64_t present_us(const struct live *live)
{
    uint64_t time_us = live->replay->time_us;
    FOR_EACH (trace, live->launch->traces)
        keep_larger(&time_us, trace->header.start_time_us + trace->header.alive_us);
    return time_us;
}

static void see(struct observer *observer, const struct step *step)
{
    if (!step->gpu)
        return;
    struct gpu_trend *gpu = trend_of_gpu(observer->subject, step->gpu);
    gauge_see(&gpu->gauge, step);
    last_minute_see(&gpu->minute, &gpu->gauge, step);
    keep_larger(&gpu->peak_bytes, usage_in_use(step->usage));
    if (record_is_out_of_memory(step->record)) /* for a segment, PyTorch tries again or reports */
        gpu->failures += !allocation_is_segment(step);
}

static uint64_t pass_time(struct observer *observer, struct replay *replay, uint64_t time_us)
{
    uint64_t next_us = 0;
    FOR_EACH (gpu, replay->gpus) {
        struct gpu_trend *trend = trend_of_gpu(observer->subject, *gpu);
        next_us = last_minute_pass(&trend->minute, &trend->gauge, *gpu, time_us);
    }
    return next_us;
}

static void begin(struct live *live, struct replay *replay)
{
    bool follows_growth = live->follows_growth;
    HASH_FREE_ALL(live->trends);
    *live = (struct live){replay->launch, replay, .follows_growth = follows_growth};
    live->observers[0] =
        (struct observer){live, .see = see, .interests = SEES_ALLOCATIONS | SEES_THE_REST,
                          .wake = follows_growth ? take_samples : NULL,
                          .alarm_us = larger(live->launch->start_us,
                                             less_by(present_us(live), SAMPLES * MAX_INTERVAL_US))};
    live->observers[1] = (struct observer){live, .wake = pass_time};
}

struct live *live_new(struct launch_files *launch, bool follows_growth)
{
    struct live *live = keep_zeroed(1, sizeof *live);
    live->follows_growth = follows_growth;
    begin(live, replay_new(launch));
    seeking_begin(live->replay);
    uint64_t now_us = present_us(live), times_us[SAMPLES] = {0};
    seeking_want_time(live->replay, less_by(now_us, MINUTE_SECONDS * SECOND_US));
    size_t count = 0;
    for (uint64_t due_us = live->observers[0].alarm_us;
         follows_growth && due_us <= now_us && due_us < UINT64_MAX / 2;
         due_us += interval_at(live, due_us))
        times_us[count++ % SAMPLES] = due_us;
    for (size_t i = 0; i < smaller(count, SAMPLES); i++)
        seeking_want_time(live->replay, times_us[i]);
    return live;
}

void live_free(struct live *live)
{
    HASH_FREE_ALL(live->trends);
    replay_free(live->replay);
}

void live_advance(struct live *live)
{
    if (live->replay->steps)
        replay_resume(live->replay);
    for (struct replay *next = live->replay; next;) {
        replay_play(next, (observer_list){live->observers, COUNT(live->observers)});
        if ((next = seeking_try_again(next)))
            begin(live, next);
    }
    struct replay *replay = live->replay;
    replay_drop_the_ended(replay, false);
    if (live->follows_growth)
        live->observers[0].alarm_us = take_samples(live->observers, replay, present_us(live));
    /* Nothing more comes of a launch that has ended, so it is at rest. */
    uint64_t rest_us = launch_is_running(live->launch) ? 0 : SECOND_US / 2;
    pass_time(&live->observers[1], replay, present_us(live) + rest_us);
}

void live_bury(struct live *live, uint64_t time_us)
{
    replay_drop_the_ended(live->replay, true);
    pass_time(&live->observers[1], live->replay, larger(time_us, present_us(live)));
}

static uint64_t least_of(const uint64_t *values, size_t count)
{
    uint64_t least = UINT64_MAX;
    while (count--)
        least = smaller(least, values[count]);
    return least;
}

/* A single step up, as from a first request, is no growth. */
static uint64_t bytes_a_minute(const struct live *live, const samples values)
{
    uint64_t first = least_of(values, THIRD), middle = least_of(values + THIRD, THIRD);
    uint64_t last = least_of(values + 2 * THIRD, THIRD + 1);
    if (live->sample_count < SAMPLES || middle <= first || last <= middle)
        return 0;
    return (uint64_t)((double)(last - first) * 60 * SECOND_US /
                      (double)(live->times_us[2 * THIRD] - live->times_us[0]));
}

static int fastest_first(const void *left, const void *right)
{
    const struct grower *a = left, *b = right;
    return COMPARE(b->bytes_a_minute, a->bytes_a_minute);
}

static struct live_gpu view_gpu(const struct live *live, struct replay_gpu *gpu)
{
    const struct gpu_trend *whole = &live->gpus.items[gpu->index];
    struct live_gpu view = {gpu,
                            *gpu_usage(gpu),
                            whole->peak_bytes,
                            .bytes_a_minute = bytes_a_minute(live, whole->used_bytes),
                            .failures = whole->failures,
                            .stage = whole->gauge.stage};
    uint64_t room_bytes = less_by(gpu->total_bytes, view.usage.held_bytes);
    view.beyond_bytes = smaller(whole->gauge.beyond_bytes, room_bytes);
    view.free_bytes = gauge_free_bytes(&whole->gauge, &view.usage, gpu->total_bytes);
    view.room =
        room_of(&view.usage, whole->minute.pinned_bytes, view.beyond_bytes, gpu->total_bytes);
    view.last_minute = last_minute_extremes(&whole->minute);
    view.last_minute.room = room_tighter(view.last_minute.room, view.room);
    view.was_starting =
        whole->minute.start_up_us &&
        present_us(live) <= whole->minute.start_up_us + (MINUTE_SECONDS + 1) * SECOND_US;
    for (const struct trend *trend = live->trends; trend; trend = trend->hh.next) {
        uint64_t rate = trend->key.gpu == gpu->index ? bytes_a_minute(live, trend->bytes) : 0;
        if (rate)
            *LIST_ADD(view.growers) = (struct grower){
                &live->replay->processes.items[trend->key.process], trend->key.stack,
                (enum phase)trend->key.phase, trend->bytes[SAMPLES], rate};
    }
    LIST_SORT(view.growers, fastest_first);
    return view;
}

static int in_order(const void *left, const void *right)
{
    return gpu_compare(((const struct live_gpu *)left)->gpu, ((const struct live_gpu *)right)->gpu);
}

struct live_view live_view(struct live *live)
{
    uint64_t now_us = present_us(live);
    struct live_view view = {
        live->replay, less_by(now_us, live->launch->start_us),
        .window_us = live->sample_count < SAMPLES ? 0 : less_by(now_us, live->times_us[0])};
    FOR_EACH (trace, live->launch->traces) {
        view.running_count += trace->is_running;
        view.is_live |= trace_is_live(trace);
    }
    FOR_EACH (gpu, live->replay->gpus)
        *LIST_ADD(view.gpus) = view_gpu(live, *gpu);
    LIST_SORT(view.gpus, in_order);
    return view;
}
