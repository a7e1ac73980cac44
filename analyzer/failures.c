/* Decides which failed call was the failure. docs/report.md states the rules. */
#include "analyzer/failures.h"

#include "analyzer/times.h"

enum {
    MIB = 1 << 20,
    /* PyTorch asks CUDA for 20 MiB at least, and otherwise for the tensor rounded up to 2 MiB. */
    SMALL_SEGMENT_BYTES = 20 * MIB,
    SEGMENT_ROUNDING_BYTES = 2 * MIB,
    /* Less than this after a failure may be only the program's way out. */
    CARRY_ON_SHARE = 8,
    CARRY_ON_BYTES = 256 * MIB,
    /* Other threads work on while a process dies, but not for this long. */
    DYING_TIME_US = 10 * SECOND_US,
    MAX_OPEN = 256,
};

/* One thread's failures since it last got memory. */
struct open_failure {
    struct failure first;
    uint64_t thread, count;
    uint64_t smallest_bytes, gained_bytes;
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

static void see_failure(struct failures *failures, const struct step *step)
{
    const struct record *record = step->record;
    struct open_failure fresh = {
        .first = {.step = step->number,
                  .time_us = step->time_us,
                  .process = step->process,
                  .gpu = step->gpu,
                  .ordinal = (uint32_t)record->failure.device,
                  .stack = (uint32_t)record->failure.stack,
                  .call = (uint32_t)record->failure.call,
                  .bytes = record->failure.bytes,
                  .memory = (enum vlmt_memory)record->failure.memory,
                  .label =
                      ledger_label(step->process->ledger, record->failure.stack, step->thread)},
        .thread = step->thread,
        .count = 1,
        .smallest_bytes = record->failure.bytes,
    };
    FOR_EACH (open, failures->open) {
        if (open->first.process != step->process || open->thread != step->thread)
            continue;
        bool is_by_torch = fresh.first.memory == VLMT_TORCH;
        if (is_by_torch && open->first.memory != VLMT_TORCH) {
            *open = fresh; /* the failed calls were PyTorch's attempts at this request */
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

/* Whether this allocation, on the thread that failed, is the one that it was after. */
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
    return (wanted && bytes >= wanted) ||
           (open->first.stack && record->alloc.stack == open->first.stack);
}

static bool has_carried_on(const struct open_failure *open)
{
    uint64_t enough = open->smallest_bytes / CARRY_ON_SHARE;
    /* A server that caught PyTorch's error and lives on has still failed a request. */
    if (open->first.memory == VLMT_TORCH && open->first.process->trace->is_running)
        return false;
    return open->gained_bytes >= CARRY_ON_BYTES || (enough && open->gained_bytes >= enough);
}

static bool recovers(struct open_failure *open, const struct step *step)
{
    const struct record *record = step->record;
    bool is_tensor = record->type == VLMT_TENSOR;
    bool is_same_thread = open->thread == step->thread;
    if (open->first.process != step->process ||
        (!is_same_thread && step->time_us < open->first.time_us + DYING_TIME_US))
        return false;
    /* PyTorch gets pages one by one, and may still fail; only its tensor settles the matter. */
    bool is_torch_at_work =
        open->first.memory == VLMT_TORCH ||
        (open->first.memory == VLMT_VMM && step->process->ledger->counts.tensors);
    bool is_other_memory = !is_tensor && memory_is_on_host(record->alloc.memory) &&
                           !memory_is_on_host(open->first.memory);
    if (!is_tensor && (is_torch_at_work || is_other_memory))
        return false;

    uint64_t bytes = is_tensor ? record->tensor.bytes : record->alloc.bytes;
    open->gained_bytes += bytes;
    return (is_same_thread && is_retry(open, step, bytes)) || has_carried_on(open);
}

void failures_see(struct failures *failures, const struct step *step)
{
    const struct record *record = step->record;
    if (record_is_out_of_memory(record)) {
        see_failure(failures, step);
    } else if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC) {
        for (size_t i = failures->open.count; i--;)
            if (recovers(&failures->open.items[i], step))
                recover(failures, &failures->open.items[i]);
    }
}

void failures_close(struct failures *failures, bool ended_well)
{
    for (size_t i = failures->open.count; i--;) {
        struct open_failure *open = &failures->open.items[i];
        /* A server that catches PyTorch's error often shuts down in good order, with status 0. */
        if (ended_well && (open->first.memory != VLMT_TORCH || open->gained_bytes))
            recover(failures, open);
        else
            keep_earlier(&failures->fatal, &open->first);
    }
}
