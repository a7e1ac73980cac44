/* Knows a second load by its repeating the sizes of the first. */
#include "analyzer/measure/model_loads.h"

enum {
    LOGGED_WEIGHTS = 64
};

/* The first sizes of the first load, and how far a later stretch has repeated them. */
struct weights_log {
    uint64_t sizes[LOGGED_WEIGHTS], count;
    enum phase first_phase;
    bool is_varied, has_worked_since;
    struct model_load candidate;
    uint64_t matched, period;
};

/* PyTorch pads a large tensor, and transformers takes what is cached off its first request. */
static bool is_same_size(uint64_t one, uint64_t other)
{
    uint64_t difference = larger(one, other) - smaller(one, other);
    return difference <= one / 256;
}

static bool is_second_load(struct weights_log *log, const struct allocation *allocation,
                           struct model_load here, uint64_t live_bytes)
{
    if (log->matched && log->matched < LOGGED_WEIGHTS &&
        is_same_size(log->sizes[log->matched], allocation->bytes)) {
        log->matched++;
    } else if (is_same_size(log->sizes[0], allocation->bytes) &&
               log->first_phase == allocation->label.phase) {
        log->candidate = here;
        log->period = log->count;
        log->matched = 1;
    } else {
        log->matched = 0;
    }
    /* transformers first asks for one block the size of the model, and frees it. An embedding
     * and an output head are also one size, but come with few others. */
    bool is_whole_model =
        log->is_varied && log->count >= 8 && allocation->bytes >= live_bytes - live_bytes / 10;
    /* Layers repeat too, but with a period shorter than the log. */
    return log->matched &&
           (log->has_worked_since || is_whole_model ||
            (log->is_varied && log->matched == LOGGED_WEIGHTS && log->period > LOGGED_WEIGHTS));
}

static void see_weights(struct model_loads *loads, const struct allocation *allocation)
{
    struct model_load here = {allocation->step->process->index, allocation->step->number,
                              allocation->step->time_us, allocation->stack};
    uint64_t live_bytes =
        less_by(usage_weights(allocation->usage), allocation->has_failed ? 0 : allocation->bytes);
    struct weights_log *log = loads->log;
    if (!log)
        log = loads->log = keep_zeroed(1, sizeof *log);
    if (!log->count || (!live_bytes && log->has_worked_since)) {
        *log = (struct weights_log){.first_phase = allocation->label.phase};
        loads->first = here;
        loads->second = (struct model_load){0};
    } else if (!loads->second.step && live_bytes >= log->sizes[0] - log->sizes[0] / 10 &&
               here.process == loads->first.process &&
               is_second_load(log, allocation, here, live_bytes)) {
        loads->second = log->candidate;
    }
    log->is_varied |= log->count && allocation->bytes != log->sizes[0];
    if (log->count < LOGGED_WEIGHTS)
        log->sizes[log->count] = allocation->bytes;
    log->count++;
    log->has_worked_since = false;
}

void model_loads_see(struct model_loads *loads, const struct allocation *allocation)
{
    struct label label = allocation->label;
    if (phase_is_weights(label.phase))
        see_weights(loads, allocation);
    else if (loads->log && (label.phase == PHASE_KV_CACHE ||
                            (phase_is_activations(label.phase) && label.stage != STAGE_LOAD)))
        loads->log->has_worked_since = true;
}
