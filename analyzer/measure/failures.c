/* Decides which failed call was the failure. docs/development/architecture.md has the gist. */
#include "analyzer/measure/failures.h"

#include "analyzer/base/times.h"

enum {
    /* PyTorch asks CUDA for 20 MiB at least, and otherwise for the tensor rounded up to 2 MiB. */
    SMALL_SEGMENT_BYTES = 20 * MIB,
    SEGMENT_ROUNDING_BYTES = 2 * MIB,
    /* Less than this after a failure may be only the program's way out. */
    CARRY_ON_SHARE = 8,
    CARRY_ON_BYTES = 256 * MIB,
    CARRY_ON_ALLOCATIONS = 64,
    /* Other threads work on while a process dies, but not for this long. */
    DYING_TIME_US = 10 * SECOND_US,
    /* A fall-back is tried at once. A failure this much later is of a new request. */
    FALL_BACK_TIME_US = 2 * SECOND_US,
    MAX_OPEN = 256,
};

/* One thread's failures since it last got what it wanted. */
struct open_failure {
    struct failure first;
    uint64_t thread, count, last_time_us;
    uint64_t smallest_bytes;
    uint64_t gained_bytes, gains; /* since; the bytes are only those of the kind that was refused */
    bool has_carried_on;
};

static void keep_earlier(struct failure *kept, const struct failure *other)
{
    if (!kept->step || other->step < kept->step)
        *kept = *other;
}

static void recover(struct failures *failures, struct open_failure *open)
{
    keep_earlier(&failures->recovered, &open->first);
    failures->recovered_count += open->count;
    *open = failures->open.items[--failures->open.count];
}

/* A server that caught PyTorch's error and lives on has still failed a request. */
static bool is_failed_request(const struct open_failure *open)
{
    return open->first.memory == VLMT_TORCH && open->first.process->trace->is_running;
}

/* Whether a new failure in the same process shows that the program got past this one. */
static bool is_superseded(const struct open_failure *open, const struct step *step)
{
    bool is_same_thread = open->thread == step->thread;
    uint64_t patience_us = is_same_thread ? FALL_BACK_TIME_US : DYING_TIME_US;
    return !is_failed_request(open) &&
           (open->has_carried_on || step->time_us > open->last_time_us + patience_us ||
            (open->gains && open->first.memory != VLMT_TORCH));
}

static struct open_failure open_new(const struct step *step)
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
                  .has_failed_call = record->failure.memory != VLMT_TORCH},
        .thread = step->thread,
        .count = 1,
        .last_time_us = step->time_us,
        .smallest_bytes = record->failure.bytes,
    };
}

static void see_failure(struct failures *failures, const struct step *step)
{
    struct open_failure fresh = open_new(step);
    bool is_by_torch = fresh.first.memory == VLMT_TORCH;
    for (size_t i = failures->open.count; i--;) {
        struct open_failure *open = &failures->open.items[i];
        if (open->first.process == step->process && is_superseded(open, step))
            recover(failures, open);
    }
    FOR_EACH (open, failures->open) {
        if (open->first.process != step->process || open->thread != step->thread)
            continue;
        open->last_time_us = step->time_us;
        if (is_by_torch && open->first.memory != VLMT_TORCH) {
            *open = fresh; /* the failed calls were PyTorch's attempts at this request */
            open->first.has_failed_call = true;
        } else if (is_by_torch || open->first.memory != VLMT_TORCH) {
            open->count++;
            if (fresh.smallest_bytes < open->smallest_bytes)
                open->smallest_bytes = fresh.smallest_bytes;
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
        return bytes >= wanted;
    if (record->type == VLMT_TENSOR)
        return wanted &&
               (wanted <= SMALL_SEGMENT_BYTES || bytes + SEGMENT_ROUNDING_BYTES >= wanted ||
                open->first.memory == VLMT_VMM);
    return wanted && bytes >= wanted;
}

static bool recovers(struct open_failure *open, const struct step *step)
{
    const struct record *record = step->record;
    bool is_tensor = record->type == VLMT_TENSOR;
    /* PyTorch gets pages one by one, and may still fail; only its tensor settles the matter. */
    bool is_torch_at_work =
        open->first.memory == VLMT_TORCH ||
        (open->first.memory == VLMT_VMM && step->process->ledger->counts.tensors);
    if (open->first.process != step->process || (!is_tensor && is_torch_at_work))
        return false;

    uint64_t bytes = is_tensor ? record->tensor.bytes : record->alloc.bytes;
    bool is_same_kind = (!is_tensor && memory_is_on_host(record->alloc.memory)) ==
                        memory_is_on_host(open->first.memory);
    bool is_late = step->time_us >= open->last_time_us + DYING_TIME_US;
    if (open->thread == step->thread && is_same_kind && is_retry(open, step, bytes))
        return true;
    /* Another thread may have taken the request over, or may only be doing the same work. */
    if (open->thread != step->thread && !is_late) {
        open->gains += bytes == open->smallest_bytes && open->first.memory != VLMT_TORCH;
        return false;
    }

    uint64_t enough = open->smallest_bytes / CARRY_ON_SHARE;
    open->gains++;
    open->gained_bytes += is_same_kind ? bytes : 0;
    open->has_carried_on |=
        open->gained_bytes >= CARRY_ON_BYTES || (enough && open->gained_bytes >= enough) ||
        (!is_tensor && open->first.stack && record->alloc.stack == open->first.stack) ||
        (open->first.memory != VLMT_TORCH && open->gains >= CARRY_ON_ALLOCATIONS);
    return open->has_carried_on && is_late && !is_failed_request(open);
}

static void see(struct observer *observer, const struct step *step)
{
    struct failures *failures = observer->subject;
    const struct record *record = step->record;
    if (record_is_out_of_memory(record)) {
        see_failure(failures, step);
    } else if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC) {
        for (size_t i = failures->open.count; i--;)
            if (recovers(&failures->open.items[i], step))
                recover(failures, &failures->open.items[i]);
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
        return !is_failed_request(open) &&
               (open->has_carried_on || (open->gains && memory_is_on_host(open->first.memory)));
    if ((has_exited && !trace->header.exit_status) ||
        trace->header.start_time_us + trace->header.alive_us > open->last_time_us + DYING_TIME_US)
        return open->has_carried_on || may_be_harmless;

    /* The process ended badly, and soon. It takes real work to show that this was not why. */
    return open->has_carried_on &&
           (open->gains >= CARRY_ON_ALLOCATIONS || open->gained_bytes >= open->smallest_bytes / 2 ||
            (!has_exited && open->gained_bytes >= CARRY_ON_BYTES));
}

void failures_close(struct failures *failures, bool is_launch_ok)
{
    for (size_t i = failures->open.count; i--;) {
        struct open_failure *open = &failures->open.items[i];
        if (has_survived(open, is_launch_ok))
            recover(failures, open);
        else
            keep_earlier(&failures->fatal, &open->first);
    }
}
