/* Follows stages, runs and loads. */
#include "analyzer/measure/history.h"

#include <stdlib.h>

#include "analyzer/base/kept_hash.h"

enum {
    FLOOR_SLACK_BYTES = 1 << 20,
    LOGGED_WEIGHTS = 64,
    RECENT_SIZES = 4096,
};

struct event {
    const struct step *step;
    uint64_t bytes;
    uint32_t stack;
    struct label label;
    const struct usage *usage; /* afterwards */
};

static void see_stage(struct history *history, const struct event *event)
{
    struct stage_growth *growth = NULL;
    FOR_EACH (known, history->stages)
        growth = known->stage == event->label.stage ? known : growth;
    if (!growth)
        *(growth = LIST_ADD(history->stages)) =
            (struct stage_growth){event->label.stage, .start_us = event->step->time_us};

    enum phase phase = event->label.phase;
    keep_larger(&growth->peak_bytes, usage_in_use(event->usage));
    keep_larger(&growth->peak_phase_bytes[phase], event->usage->phase_bytes[phase]);
    if (stage_is_start_up(event->label.stage))
        keep_larger(&history->startup_peak_bytes[phase], event->usage->phase_bytes[phase]);
}

/* By stack. Runs are over only later, so the current one's sizes are kept apart. */
struct stack_sizes {
    struct sizes_key {
        uint64_t process, stack;
    } key;
    enum phase phase;
    uint64_t run, run_bytes, run_count, earlier_bytes;
    UT_hash_handle hh;
};

static void see_size(struct history *history, const struct event *event)
{
    struct sizes_key key = {event->step->process->index, event->stack};
    if (!history->recent_sizes)
        history->recent_sizes = keep_zeroed(RECENT_SIZES, sizeof(struct stack_sizes *));
    struct stack_sizes **recent = &history->recent_sizes[event->stack % RECENT_SIZES],
                       *sizes = *recent;
    if (!sizes || sizes->key.stack != key.stack || sizes->key.process != key.process)
        HASH_FIND(hh, history->sizes, &key, sizeof key, sizes);
    if (!sizes) {
        sizes = keep_zeroed(1, sizeof *sizes);
        *sizes = (struct stack_sizes){key, .phase = event->label.phase};
        HASH_ADD(hh, history->sizes, key, sizeof key, sizes);
    }
    *recent = sizes;
    if (sizes->run != history->runs[sizes->phase].number) {
        keep_larger(&sizes->earlier_bytes, sizes->run_bytes);
        sizes->run = history->runs[sizes->phase].number;
        sizes->run_bytes = sizes->run_count = 0;
    }
    sizes->run_count++;
    keep_larger(&sizes->run_bytes, event->bytes);
}

uint64_t history_run_count(const struct history *history, const struct replay_process *process,
                           uint32_t stack)
{
    struct sizes_key key = {process->index, stack};
    const struct stack_sizes *sizes;
    HASH_FIND(hh, history->sizes, &key, sizeof key, sizes);
    return sizes ? sizes->run_count : 0;
}

/* A profile run and a request reach the same line of the model through different callers. */
static bool is_same_place(const struct catalog *catalog, uint32_t one, uint32_t other)
{
    for (int depth = 0; depth < 6 && one != other; depth++) {
        const struct stack *a = catalog_stack(catalog, one), *b = catalog_stack(catalog, other);
        if (a->frame != b->frame)
            return false;
        one = a->caller;
        other = b->caller;
    }
    return true;
}

uint64_t history_earlier_size(const struct history *history, const struct replay_process *process,
                              uint32_t stack)
{
    uint64_t bytes = 0;
    for (const struct stack_sizes *sizes = history->sizes; sizes; sizes = sizes->hh.next) {
        if (sizes->key.process != process->index ||
            sizes->phase != catalog_label(&process->ledger->catalog, stack).phase ||
            !is_same_place(&process->ledger->catalog, (uint32_t)sizes->key.stack, stack))
            continue;
        keep_larger(&bytes, sizes->earlier_bytes);
        if (sizes->run != history->runs[sizes->phase].number)
            keep_larger(&bytes, sizes->run_bytes);
    }
    return bytes;
}

static void end_run(struct run *run, uint64_t level_bytes)
{
    keep_larger(&run->survived_bytes, run->peak_bytes - run->floor_bytes);
    run->number++;
    run->start_step = 0;
    run->floor_bytes = run->peak_bytes = level_bytes;
}

static void see_run(struct history *history, const struct event *event, bool has_failed)
{
    enum phase phase = event->label.phase;
    struct run *run = &history->runs[phase], *vision = &history->runs[PHASE_VISION_ACTIVATIONS];
    uint64_t level = event->usage->phase_bytes[phase];
    uint64_t before = has_failed ? level : less_by(level, event->bytes);
    if (before <= run->floor_bytes + FLOOR_SLACK_BYTES &&
        (run->peak_bytes > run->floor_bytes + FLOOR_SLACK_BYTES || !run->start_step))
        end_run(run, before);
    if (!run->start_step)
        run->start_step = event->step->number;
    keep_larger(&run->peak_bytes, level);

    if (phase == PHASE_LLM_ACTIVATIONS && vision->start_step && !has_failed) {
        uint64_t left = event->usage->phase_bytes[PHASE_VISION_ACTIVATIONS];
        /* Tensors of which none was freed are the pixels of a run that is still to come. */
        if (left == vision->peak_bytes && event->usage->tensor_bytes)
            vision->peak_bytes = vision->floor_bytes;
        end_run(vision, left);
        vision->is_marked_off |= !stage_is_start_up(event->label.stage);
    }
}

/* The first sizes of the first load, and how far a later stretch has repeated them. */
struct weights_log {
    uint64_t sizes[LOGGED_WEIGHTS], count;
    enum phase first_phase;
    bool is_varied, has_worked_since;
    struct load candidate;
    uint64_t matched, period;
};

/* PyTorch pads a large tensor, and transformers takes what is cached off its first request. */
static bool is_same_size(uint64_t one, uint64_t other)
{
    uint64_t difference = larger(one, other) - smaller(one, other);
    return difference <= one / 256;
}

static bool is_second_load(struct weights_log *log, const struct event *event, struct load here,
                           uint64_t live_bytes)
{
    if (log->matched && log->matched < LOGGED_WEIGHTS &&
        is_same_size(log->sizes[log->matched], event->bytes)) {
        log->matched++;
    } else if (is_same_size(log->sizes[0], event->bytes) &&
               log->first_phase == event->label.phase) {
        log->candidate = here;
        log->period = log->count;
        log->matched = 1;
    } else {
        log->matched = 0;
    }
    /* transformers first asks for one block the size of the model, and frees it. An embedding
     * and an output head are also one size, but come with few others. */
    bool is_whole_model =
        log->is_varied && log->count >= 8 && event->bytes >= live_bytes - live_bytes / 10;
    /* Layers repeat too, but with a period shorter than the log. */
    return log->matched &&
           (log->has_worked_since || is_whole_model ||
            (log->is_varied && log->matched == LOGGED_WEIGHTS && log->period > LOGGED_WEIGHTS));
}

static void see_weights(struct history *history, const struct event *event, bool has_failed)
{
    struct load here = {event->step->process->index, event->step->number, event->step->time_us,
                        event->stack};
    uint64_t live_bytes = less_by(usage_weights(event->usage), has_failed ? 0 : event->bytes);
    struct weights_log *log = history->weights;
    if (!log)
        log = history->weights = keep_zeroed(1, sizeof *log);
    if (!log->count || (!live_bytes && log->has_worked_since)) {
        *log = (struct weights_log){.first_phase = event->label.phase};
        history->first_load = here;
        history->second_load = (struct load){0};
    } else if (!history->second_load.step && live_bytes >= log->sizes[0] - log->sizes[0] / 10 &&
               here.process == history->first_load.process &&
               is_second_load(log, event, here, live_bytes)) {
        history->second_load = log->candidate;
    }
    log->is_varied |= log->count && event->bytes != log->sizes[0];
    if (log->count < LOGGED_WEIGHTS)
        log->sizes[log->count] = event->bytes;
    log->count++;
    log->has_worked_since = false;
}

void history_see(struct history *history, const struct step *step)
{
    const struct record *record = step->record;
    if (record->type == VLMT_READING) {
        if (record->reading.stack && !replay_usage(step->gpu)->phase_bytes[PHASE_KV_CACHE])
            history->sizing_free_bytes = record->reading.free_bytes;
        return;
    }
    bool has_failed = record->type == VLMT_FAILURE, is_tensor = record->type == VLMT_TENSOR;
    struct event event = {.step = step,
                          .bytes = has_failed  ? record->failure.bytes
                                   : is_tensor ? record->tensor.bytes
                                               : record->alloc.bytes,
                          .stack = (uint32_t)(has_failed  ? record->failure.stack
                                              : is_tensor ? record->tensor.stack
                                                          : record->alloc.stack),
                          .usage = replay_usage(step->gpu)};
    event.label = ledger_label(step->process->ledger, event.stack, step->thread);
    enum phase phase = event.label.phase;
    if (!is_tensor && replay_is_segment(step))
        return;

    if (!has_failed) {
        see_stage(history, &event);
        if (!history->first_steps[phase])
            history->first_steps[phase] = step->number;
    }
    if (phase_is_activations(phase)) {
        see_run(history, &event, has_failed);
        if (!has_failed)
            see_size(history, &event);
    }
    if (phase_is_weights(phase))
        see_weights(history, &event, has_failed);
    else if (history->weights && (phase == PHASE_KV_CACHE ||
                                  (phase_is_activations(phase) && event.label.stage != STAGE_LOAD)))
        history->weights->has_worked_since = true;
}
