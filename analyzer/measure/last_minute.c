/* A ring of seconds. */
#include "analyzer/measure/last_minute.h"

#include "analyzer/base/times.h"
#include "analyzer/measure/allocation.h"
#include "common/base/text.h"

enum {
    PAUSE_US = SECOND_US / 5, /* with no allocation for so long, no pass is under way */
    PINNED_SPAN_US =
        10 * SECOND_US, /* with no pause, cache is pinned if it stays so for this long */
};

static struct room room_now(const struct last_minute *minute, const struct gauge *gauge,
                            const struct usage *usage, const struct replay_gpu *gpu)
{
    return room_of(usage, minute->pinned_bytes, gauge->beyond_bytes, gpu->total_bytes);
}

static void take_in(struct extremes *extremes, const uint64_t phase_bytes[PHASE_COUNT],
                    struct room room)
{
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        keep_larger(&extremes->phase_bytes[phase], phase_bytes[phase]);
    extremes->room = room_tighter(extremes->room, room);
}

static void turn_to(struct last_minute *minute, uint64_t number)
{
    minute->now = &minute->seconds[number % COUNT(minute->seconds)];
    if (minute->now->number != number)
        *minute->now = (struct second){number, {.room.spare_bytes = UINT64_MAX}};
}

void last_minute_see(struct last_minute *minute, const struct gauge *gauge, const struct step *step)
{
    struct allocation allocation;
    if (!minute->now)
        turn_to(minute, step->time_us / SECOND_US);
    struct extremes *extremes = &minute->now->extremes;
    if (!allocation_read(&allocation, step) || allocation.has_failed)
        return;
    enum phase phase = allocation.label.phase;
    keep_larger(&extremes->phase_bytes[phase], step->usage->phase_bytes[phase]);
    extremes->room = room_tighter(extremes->room, room_now(minute, gauge, step->usage, step->gpu));
    minute->busy_us = step->time_us;
    if (stage_is_start_up(allocation.label.stage))
        minute->start_up_us = step->time_us;
}

static void settle_pinned(struct last_minute *minute, struct replay_gpu *gpu, uint64_t time_us)
{
    bool is_at_rest = time_us >= minute->busy_us + PAUSE_US;
    bool starts_anew = is_at_rest || time_us >= minute->pinned_us + PINNED_SPAN_US;
    uint64_t least_bytes = gpu_least_pinned_bytes(gpu, starts_anew);
    minute->pinned_bytes = is_at_rest    ? gpu_usage(gpu)->pinned_bytes
                           : starts_anew ? least_bytes
                                         : smaller(minute->pinned_bytes, least_bytes);
    minute->pinned_us = starts_anew ? time_us : minute->pinned_us;
}

uint64_t last_minute_pass(struct last_minute *minute, const struct gauge *gauge,
                          struct replay_gpu *gpu, uint64_t time_us)
{
    uint64_t last = time_us / SECOND_US, first = minute->now ? minute->now->number : last;
    settle_pinned(minute, gpu, time_us);
    const struct usage *usage = gpu_usage(gpu);
    for (uint64_t number = larger(first, less_by(last, MINUTE_SECONDS));
         number <= larger(first, last); number++) {
        turn_to(minute, number);
        take_in(&minute->now->extremes, usage->phase_bytes, room_now(minute, gauge, usage, gpu));
    }
    return smaller((last + 1) * SECOND_US, time_us + PAUSE_US / 2);
}

struct extremes last_minute_extremes(const struct last_minute *minute)
{
    struct extremes all = {.room.spare_bytes = UINT64_MAX};
    for (const struct second *second = minute->seconds;
         minute->now && second < minute->seconds + COUNT(minute->seconds); second++)
        if (second->number && second->number + MINUTE_SECONDS >= minute->now->number)
            take_in(&all, second->extremes.phase_bytes, second->extremes.room);
    return all;
}
