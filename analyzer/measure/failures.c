/* Decides which failed call was the failure. docs/development/architecture.md has the gist. */
#include "analyzer/measure/failures.h"

#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/measure/allocation.h"

enum {
    /* PyTorch asks CUDA for 20 MiB at least, and otherwise for the tensor rounded up to 2 MiB. */
    SMALL_SEGMENT_BYTES = 20 * MIB,
    SEGMENT_ROUNDING_BYTES = 2 * MIB,
    /* Less than this after a failure may be only the program's way out. */
    CARRY_ON_SHARE = 8,
    CARRY_ON_BYTES = 256 * MIB,
    CARRY_ON_BLOCKS = 64,
    CARRY_ON_TENSORS = 16,
    INPUT_TENSORS = 8, /* that come before a pass */
    /* Other threads work on while a process dies, but not for this long. */
    DYING_TIME_US = 10 * SECOND_US,
    /* A fall-back is tried at once. A failure this much later is of new work. */
    FALL_BACK_TIME_US = 2 * SECOND_US,
    MAX_OPEN = 256,
};

/* One thread's failures since it last got what it wanted. */
struct open_failure {
    struct failure first;
    uint64_t thread, count, last_time_us;
    uint64_t smallest_bytes;
    uint64_t gained_bytes, gains; /* since; the bytes are only those of the kind that was refused */
    uint64_t others_tensors;      /* since, on other threads */
    bool is_for_segment;          /* of PyTorch's, which it tries again with an empty cache */
    bool has_carried_on;
    bool has_worked; /* so much that not even a bad ending is laid to this failure */
};

size_t failures_listed_count(const struct failures *failures)
{
    size_t count = 0;
    while (count < FAILURES_LISTED && failures->others[count].step)
        count++;
    return count;
}

const struct failure *failures_recovered(const struct failures *failures)
{
    size_t count = failures_listed_count(failures);
    return count                       ? &failures->others[count - 1]
           : failures->last_retry.step ? &failures->last_retry
                                       : NULL;
}

static void list_other(struct failures *failures, const struct failure *failure)
{
    struct failure *others = failures->others;
    size_t at = failures_listed_count(failures);
    if (at == FAILURES_LISTED && failure->step < others[0].step)
        return;
    if (at == FAILURES_LISTED)
        memmove(others, others + 1, --at * sizeof *others);
    for (; at && others[at - 1].step > failure->step; at--)
        others[at] = others[at - 1];
    others[at] = *failure;
}

static void forget(struct failures *failures, struct open_failure *open)
{
    *open = failures->open.items[--failures->open.count];
}

static void recover(struct failures *failures, struct open_failure *open)
{
    list_other(failures, &open->first);
    failures->other_count += open->count;
    forget(failures, open);
}

/* The program went on without what it had asked for. */
static void leave_behind(struct failures *failures, struct open_failure *open)
{
    const struct trace *trace = open->first.process->trace;
    /* In format 1, every trace that was killed may be a copy, and most are not. */
    bool is_copy = trace->may_be_running && trace->header.version > 1;
    if (open->first.memory == VLMT_TORCH && (trace->is_running || is_copy) &&
        open->first.step > failures->last_raised.step)
        failures->last_raised = open->first;
    recover(failures, open);
}

/* Whether a new failure in the same process shows that the program got past this one. */
static bool is_superseded(const struct open_failure *open, const struct step *step)
{
    bool is_same_thread = open->thread == step->thread;
    uint64_t patience_us = is_same_thread ? FALL_BACK_TIME_US : DYING_TIME_US;
    return open->has_carried_on || step->time_us > open->last_time_us + patience_us ||
           (open->gains && (is_same_thread || open->first.memory != VLMT_TORCH));
}

static struct open_failure open_new(const struct failures *failures, const struct step *step)
{
    const struct record *record = step->record;
    return (struct open_failure){
        .first = {.step = step->number,
                  .time_us = step->time_us,
                  .process = step->process,
                  .gpu = step->gpu,
                  .ordinal = (uint32_t)record->failure.device,
                  .stack = (uint32_t)record->failure.stack,
                  .call = (uint32_t)record->failure.call,
                  .bytes = record->failure.bytes,
                  .memory = (enum vlmt_memory)record->failure.memory,
                  .label = ledger_label(step->process->ledger, record->failure.stack, step->thread),
                  .host = step->process->host_samples.host,
                  .has_failed_call = record->failure.memory != VLMT_TORCH,
                  .follows_failures = failures->other_count || failures->retry_count},
        .thread = step->thread,
        .count = 1,
        .last_time_us = step->time_us,
        .smallest_bytes = record->failure.bytes,
        .is_for_segment = allocation_is_segment(step),
    };
}

static void see_failure(struct failures *failures, const struct step *step)
{
    for (size_t i = failures->open.count; i--;) {
        struct open_failure *open = &failures->open.items[i];
        if (open->first.process == step->process && is_superseded(open, step))
            leave_behind(failures, open);
    }
    struct open_failure fresh = open_new(failures, step);
    bool is_by_torch = fresh.first.memory == VLMT_TORCH;
    FOR_EACH (open, failures->open) {
        if (open->first.process != step->process || open->thread != step->thread)
            continue;
        open->last_time_us = step->time_us;
        if (is_by_torch && open->first.memory != VLMT_TORCH) {
            *open = fresh; /* the failed calls were PyTorch's attempts at this tensor */
            open->first.has_failed_call = true;
        } else if (is_by_torch || open->first.memory != VLMT_TORCH) {
            open->count++;
            open->smallest_bytes = smaller(open->smallest_bytes, fresh.smallest_bytes);
        }
        return;
    }
    if (failures->open.count < MAX_OPEN)
        *LIST_ADD(failures->open) = fresh;
}

/* Whether this allocation, of the right kind, is the one that the program was after. */
static bool is_retry(const struct open_failure *open, const struct step *step, uint64_t bytes)
{
    const struct record *record = step->record;
    uint64_t wanted = open->smallest_bytes;
    if (open->first.memory == VLMT_TORCH)
        return bytes >= wanted && !open->gains && record->tensor.stack == open->first.stack;
    if (record->type == VLMT_TENSOR)
        return wanted &&
               (wanted <= SMALL_SEGMENT_BYTES || bytes + SEGMENT_ROUNDING_BYTES >= wanted ||
                open->first.memory == VLMT_VMM);
    return wanted && bytes >= wanted;
}

static void count_gain(struct open_failure *open, const struct step *step, uint64_t bytes)
{
    const struct record *record = step->record;
    bool is_by_torch = open->first.memory == VLMT_TORCH;
    uint64_t enough = open->smallest_bytes / CARRY_ON_SHARE;
    open->gains++;
    open->gained_bytes += bytes;
    open->has_worked |= open->gains >= (is_by_torch ? CARRY_ON_TENSORS : CARRY_ON_BLOCKS) ||
                        step->time_us >= open->last_time_us + DYING_TIME_US;
    open->has_carried_on |= open->has_worked || open->gained_bytes >= CARRY_ON_BYTES ||
                            (enough && open->gained_bytes >= enough) ||
                            (record->type == VLMT_ALLOC && open->first.stack &&
                             record->alloc.stack == open->first.stack);
}

static void see_gain(struct failures *failures, struct open_failure *open, const struct step *step)
{
    const struct record *record = step->record;
    bool is_tensor = record->type == VLMT_TENSOR;
    /* PyTorch gets pages one by one, and may still fail; only its tensor settles the matter. */
    bool is_torch_at_work =
        open->first.memory == VLMT_TORCH ||
        (open->first.memory == VLMT_VMM && step->process->ledger->counts.tensors);
    if (open->first.process != step->process || (!is_tensor && is_torch_at_work))
        return;

    uint64_t bytes = is_tensor ? record->tensor.bytes : record->alloc.bytes;
    bool is_same_kind = (!is_tensor && memory_is_on_host(record->alloc.memory)) ==
                        memory_is_on_host(open->first.memory);
    bool is_late = step->time_us >= open->last_time_us + DYING_TIME_US;
    if (open->thread == step->thread && is_same_kind && is_retry(open, step, bytes)) {
        if (!open->is_for_segment) {
            recover(failures, open);
            return;
        }
        failures->last_retry = open->first;
        failures->retry_count += open->count;
        forget(failures, open);
    } else if (open->thread != step->thread && !is_late) {
        /* Another thread may have taken the work over, or may only be doing the same work. */
        open->others_tensors += is_tensor;
        open->gains += bytes == open->smallest_bytes && open->first.memory != VLMT_TORCH;
    } else {
        count_gain(open, step, is_same_kind ? bytes : 0);
        if (is_late)
            leave_behind(failures, open);
    }
}

/* A server hands its next request to a thread that was idle. One that was at work goes on with its
 * pass, whatever becomes of the process. */
static void see_pass(struct failures *failures, const struct step *step)
{
    FOR_EACH (open, failures->open)
        if (open->first.process == step->process && open->first.memory == VLMT_TORCH &&
            open->others_tensors <= INPUT_TENSORS) {
            open->thread = step->thread;
            open->others_tensors = 0;
        }
}

/* Nothing more can become of them, and a launch may have thousands of processes. */
static void set_aside_the_ended(struct failures *failures)
{
    for (size_t i = failures->open.count; i--;)
        if (failures->open.items[i].first.process->is_gone) {
            *LIST_ADD(failures->ended) = failures->open.items[i];
            forget(failures, &failures->open.items[i]);
        }
}

static void see(struct observer *observer, const struct step *step)
{
    struct failures *failures = observer->subject;
    const struct record *record = step->record;
    if (record_is_out_of_memory(record)) {
        set_aside_the_ended(failures);
        see_failure(failures, step);
    } else if (record->type == VLMT_PASS) {
        see_pass(failures, step);
    } else if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC) {
        for (size_t i = failures->open.count; i--;)
            see_gain(failures, &failures->open.items[i], step);
    }
    /* What becomes of a failure is told by the allocations that follow it. */
    if (failures->open.count || step->process->wants_events) {
        step->process->wants_events = false;
        FOR_EACH (open, failures->open)
            step->process->wants_events |=
                open->first.process == step->process && !open->has_worked;
    }
    observer_want(observer, SEES_THE_REST | (failures->open.count ? SEES_ALLOCATIONS : 0));
}

struct observer failures_observer(struct failures *failures)
{
    return (struct observer){failures, .see = see, .interests = SEES_THE_REST};
}

static bool has_survived(const struct open_failure *open, bool is_launch_ok)
{
    const struct trace *trace = open->first.process->trace;
    bool has_exited = trace->header.ending & VLMT_EXITED;
    /* A server that catches PyTorch's error often shuts down in good order, with status 0. */
    bool may_be_harmless =
        is_launch_ok && (open->first.memory != VLMT_TORCH ||
                         (open->gains && open->first.label.stage != STAGE_SERVE));
    if (trace->is_running)
        return open->has_carried_on || open->first.memory == VLMT_TORCH ||
               (open->gains && memory_is_on_host(open->first.memory));
    if ((has_exited && !trace->header.exit_status) ||
        trace->header.start_time_us + trace->header.alive_us > open->last_time_us + DYING_TIME_US)
        return open->has_carried_on || may_be_harmless;

    /* The process ended badly, and soon. It takes real work to show that this was not why. */
    return open->has_carried_on &&
           (open->has_worked || open->gained_bytes >= open->smallest_bytes / 2 ||
            (!has_exited && open->gained_bytes >= CARRY_ON_BYTES));
}

static void take_off_list(struct failures *failures, uint64_t step)
{
    size_t kept = 0;
    for (size_t i = 0; i < FAILURES_LISTED; i++)
        if (failures->others[i].step != step)
            failures->others[kept++] = failures->others[i];
    if (kept < FAILURES_LISTED)
        failures->others[kept] = (struct failure){0};
    failures->other_count--;
}

void failures_close(struct failures *failures, bool is_launch_ok, bool may_be_running)
{
    FOR_EACH (ended, failures->ended)
        *LIST_ADD(failures->open) = *ended;
    /* Of those that nothing survived, the first brought the others on. */
    for (size_t i = failures->open.count; i--;) {
        struct open_failure *open = &failures->open.items[i];
        if (has_survived(open, is_launch_ok))
            leave_behind(failures, open);
        else if (!failures->fatal.step || open->first.step < failures->fatal.step)
            failures->fatal = open->first;
    }
    const struct failure *raised = &failures->last_raised;
    if (!failures->fatal.step && raised->step &&
        (raised->process->trace->is_running || may_be_running)) {
        failures->fatal = *raised;
        take_off_list(failures, raised->step);
    }
}
