/* Samples each holder's bytes at intervals of the trace's own time. */
#include "analyzer/measure/live.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "common/base/hash.h"

enum {
    SAMPLES = 12,
    THIRD = SAMPLES / 3,
    MIN_INTERVAL_US = SECOND_US / 10,
    MAX_INTERVAL_US = 5 * SECOND_US,
};

/* Oldest first, and then the present. */
typedef uint64_t samples[SAMPLES + 1];

struct tally {
    struct tally_key {
        uint32_t gpu, process, stack, phase;
    } key;
    samples bytes;
    UT_hash_handle hh;
};

struct gauge {
    uint64_t peak_bytes, beyond_bytes, failures;
    enum stage stage;
    samples used_bytes;
};

struct monitor {
    const struct launch_files *launch;
    struct replay *replay;
    LIST(struct gauge) gauges; /* by GPU */
    struct tally *tallies;
    samples times_us;
    size_t sample_count;
    const struct replay_process *visited;
};

static struct gauge *gauge_of(struct monitor *monitor, const struct replay_gpu *gpu)
{
    while (monitor->gauges.count <= gpu->index)
        (void)LIST_ADD(monitor->gauges);
    return &monitor->gauges.items[gpu->index];
}

static void tally_holding(const struct holding *holding, void *argument)
{
    struct monitor *monitor = argument;
    const struct replay_gpu *gpu = monitor->visited->gpus[holding->device];
    struct tally_key key = {gpu ? (uint32_t)gpu->index : UINT32_MAX,
                            (uint32_t)monitor->visited->index, holding->stack,
                            holding->label.phase};
    struct tally *tally;
    HASH_FIND(hh, monitor->tallies, &key, sizeof key, tally);
    if (!tally) {
        tally = need(calloc(1, sizeof *tally));
        tally->key = key;
        HASH_ADD(hh, monitor->tallies, key, sizeof key, tally);
        need(tally->hh.tbl);
    }
    tally->bytes[SAMPLES] += holding->bytes;
    /* What an engine takes as it starts does not go on growing. */
    if (gpu && !stage_is_start_up(holding->label.stage) && !phase_is_weights(holding->label.phase))
        gauge_of(monitor, gpu)->used_bytes[SAMPLES] += holding->bytes;
}

static void measure(struct monitor *monitor)
{
    for (struct tally *tally = monitor->tallies; tally; tally = tally->hh.next)
        tally->bytes[SAMPLES] = 0;
    FOR_EACH (gpu, monitor->replay->gpus)
        gauge_of(monitor, *gpu)->used_bytes[SAMPLES] = 0;
    FOR_EACH (process, monitor->replay->processes) {
        monitor->visited = process;
        if (!process->is_gone)
            ledger_visit(process->ledger, tally_holding, monitor);
    }
}

static void shift(samples values)
{
    memmove(values, values + 1, SAMPLES * sizeof *values);
}

static uint64_t interval_at(const struct monitor *monitor, uint64_t time_us)
{
    uint64_t age_us = less_by(time_us, monitor->launch->start_us);
    return smaller(larger(age_us / (2 * SAMPLES), MIN_INTERVAL_US), MAX_INTERVAL_US);
}

static uint64_t take_samples(void *argument, uint64_t time_us)
{
    struct monitor *monitor = argument;
    uint64_t due_us =
        larger(monitor->replay->alarm_us, less_by(time_us, SAMPLES * MAX_INTERVAL_US));
    measure(monitor);
    for (; due_us <= time_us && due_us < UINT64_MAX / 2; due_us += interval_at(monitor, due_us)) {
        monitor->times_us[SAMPLES] = due_us;
        monitor->sample_count++;
        shift(monitor->times_us);
        FOR_EACH (gauge, monitor->gauges)
            shift(gauge->used_bytes);
        for (struct tally *tally = monitor->tallies; tally; tally = tally->hh.next)
            shift(tally->bytes);
    }
    return due_us > time_us ? due_us : UINT64_MAX;
}

static uint64_t present_us(const struct monitor *monitor)
{
    uint64_t time_us = monitor->replay->time_us;
    FOR_EACH (trace, monitor->launch->traces)
        keep_larger(&time_us, trace->header.start_time_us + trace->header.alive_us);
    return time_us;
}

struct monitor *monitor_new(struct launch_files *launch)
{
    struct monitor *monitor = keep_zeroed(1, sizeof *monitor);
    monitor->launch = launch;
    monitor->replay = replay_new(launch);
    monitor->replay->alarm = take_samples;
    monitor->replay->alarm_argument = monitor;
    monitor->replay->alarm_us =
        larger(launch->start_us, less_by(present_us(monitor), SAMPLES * MAX_INTERVAL_US));
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    HASH_FREE_ALL(monitor->tallies);
    replay_free(monitor->replay);
}

static void see(struct gauge *gauge, const struct step *step)
{
    const struct record *record = step->record;
    const struct usage *usage = replay_usage(step->gpu);
    keep_larger(&gauge->peak_bytes, usage_in_use(usage));
    if (record->type == VLMT_TENSOR)
        gauge->stage = step->process->ledger->last_label.stage;
    else if (record->type == VLMT_ALLOC)
        gauge->stage = ledger_label(step->process->ledger, record->alloc.stack, step->thread).stage;
    else if (record_is_reading(record))
        gauge->beyond_bytes =
            less_by(record->reading.total_bytes - record->reading.free_bytes, usage->held_bytes);
    else if (record_is_out_of_memory(record))
        gauge->failures += !replay_is_segment(step); /* PyTorch tries again, or reports its own */
}

void monitor_advance(struct monitor *monitor)
{
    struct replay *replay = monitor->replay;
    if (replay->steps)
        replay_resume(replay);
    for (struct step step; replay_step(replay, &step);)
        if (step.gpu)
            see(gauge_of(monitor, step.gpu), &step);
    replay_retire_the_ended(replay);
    replay->alarm_us = take_samples(monitor, present_us(monitor));
}

static uint64_t least_of(const uint64_t *values, size_t count)
{
    uint64_t least = UINT64_MAX;
    while (count--)
        least = smaller(least, values[count]);
    return least;
}

/* A single step up, as from a first request, is no growth. */
static uint64_t bytes_a_minute(const struct monitor *monitor, const samples values)
{
    uint64_t first = least_of(values, THIRD), middle = least_of(values + THIRD, THIRD);
    uint64_t last = least_of(values + 2 * THIRD, THIRD + 1);
    if (monitor->sample_count < SAMPLES || middle <= first || last <= middle)
        return 0;
    return (uint64_t)((double)(last - first) * 60 * SECOND_US /
                      (double)(monitor->times_us[2 * THIRD] - monitor->times_us[0]));
}

static int fastest_first(const void *left, const void *right)
{
    const struct grower *a = left, *b = right;
    return COMPARE(b->bytes_a_minute, a->bytes_a_minute);
}

static struct monitored_gpu view_gpu(const struct monitor *monitor, struct replay_gpu *gpu)
{
    const struct gauge *gauge = &monitor->gauges.items[gpu->index];
    struct monitored_gpu view = {gpu,
                                 *replay_usage(gpu),
                                 gauge->peak_bytes,
                                 .bytes_a_minute = bytes_a_minute(monitor, gauge->used_bytes),
                                 .failures = gauge->failures,
                                 .stage = gauge->stage};
    uint64_t room_bytes = less_by(gpu->total_bytes, view.usage.held_bytes);
    view.beyond_bytes = smaller(gauge->beyond_bytes, room_bytes);
    view.free_bytes = room_bytes - view.beyond_bytes;
    view.headroom_bytes = view.free_bytes + view.usage.cached_bytes;
    if (view.bytes_a_minute && gpu->total_bytes)
        view.time_left_us =
            1 + (uint64_t)(fmin((double)view.headroom_bytes / (double)view.bytes_a_minute, 1e9) *
                           60 * SECOND_US);
    for (const struct tally *tally = monitor->tallies; tally; tally = tally->hh.next) {
        uint64_t rate = tally->key.gpu == gpu->index ? bytes_a_minute(monitor, tally->bytes) : 0;
        if (rate)
            *LIST_ADD(view.growers) = (struct grower){
                &monitor->replay->processes.items[tally->key.process], tally->key.stack,
                (enum phase)tally->key.phase, tally->bytes[SAMPLES], rate};
    }
    LIST_SORT(view.growers, fastest_first);
    return view;
}

static int in_order(const void *left, const void *right)
{
    return replay_compare_gpus(((const struct monitored_gpu *)left)->gpu,
                               ((const struct monitored_gpu *)right)->gpu);
}

struct monitor_view monitor_view(struct monitor *monitor)
{
    uint64_t now_us = present_us(monitor);
    struct monitor_view view = {
        monitor->replay, less_by(now_us, monitor->launch->start_us),
        .window_us = monitor->sample_count < SAMPLES ? 0 : less_by(now_us, monitor->times_us[0])};
    FOR_EACH (trace, monitor->launch->traces) {
        view.running_count += trace->is_running;
        view.is_live |= trace_is_live(trace);
    }
    FOR_EACH (gpu, monitor->replay->gpus)
        *LIST_ADD(view.gpus) = view_gpu(monitor, *gpu);
    LIST_SORT(view.gpus, in_order);
    return view;
}
