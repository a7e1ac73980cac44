/* Joins devices into GPUs, and follows who comes and goes there. */
#include "analyzer/replay/gpu.h"

#include <string.h>

#include "common/format/traits.h"

__attribute__((noinline)) static const struct usage *sum_usage(struct replay_gpu *gpu)
{
    struct usage sum = {0};
    FOR_EACH (user, gpu->living) {
        const struct usage *usage = &user->process->ledger->devices[user->ordinal].usage;
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            sum.phase_bytes[phase] += usage->phase_bytes[phase];
        sum.cached_bytes += usage->cached_bytes;
        sum.held_bytes += usage->held_bytes;
        sum.managed_bytes += usage->managed_bytes;
        sum.tensor_bytes += usage->tensor_bytes;
        sum.pinned_bytes += usage->pinned_bytes;
    }
    gpu->sum = sum;
    return &gpu->sum;
}

const struct usage *gpu_usage(struct replay_gpu *gpu)
{
    const struct gpu_user *first = gpu->living.items;
    return gpu->living.count == 1 ? &first->process->ledger->devices[first->ordinal].usage
                                  : sum_usage(gpu);
}

uint64_t gpu_least_pinned_bytes(struct replay_gpu *gpu, bool starts_anew)
{
    uint64_t bytes = 0;
    FOR_EACH (user, gpu->living) {
        struct ledger_device *device = &user->process->ledger->devices[user->ordinal];
        bytes += device->least_pinned_bytes;
        if (starts_anew)
            device->least_pinned_bytes = device->usage.pinned_bytes;
    }
    return bytes;
}

int gpu_compare(const struct replay_gpu *a, const struct replay_gpu *b)
{
    int order = strcmp(a->host, b->host);
    if (!order)
        order = COMPARE(a->ordinal, b->ordinal);
    return order ? order : COMPARE(a->index, b->index);
}

/* Ordinals mean something only within a process, so they are the last resort. */
struct replay_gpu *gpu_join(gpu_list *gpus, struct replay_process *process, uint32_t ordinal)
{
    const struct ledger *ledger = process->ledger;
    const struct ledger_device *device = &ledger->devices[ordinal];
    const char *uuid = catalog_string(&ledger->catalog, device->uuid);
    struct replay_gpu *gpu = NULL;
    FOR_EACH (known, *gpus) {
        bool is_taken = false; /* two devices of one process are never one GPU */
        FOR_EACH (user, (*known)->living)
            is_taken |= user->process == process;
        if (!gpu && !is_taken && !strcmp((*known)->host, process->host) &&
            !strcmp((*known)->uuid, uuid) && (*uuid || (*known)->ordinal == ordinal))
            gpu = *known;
    }
    if (!gpu) {
        gpu = keep_zeroed(1, sizeof *gpu);
        *gpu = (struct replay_gpu){
            .index = gpus->count,
            .ordinal = ordinal,
            .host = process->host,
            .uuid = format("%s", uuid),
            .name = format("%s", catalog_string(&ledger->catalog, device->name)),
            .total_bytes = device->total_bytes,
            .is_integrated = device->is_integrated,
        };
        *LIST_ADD(*gpus) = gpu;
    }
    *LIST_ADD(gpu->users) = (struct gpu_user){process, ordinal};
    *LIST_ADD(gpu->living) = (struct gpu_user){process, ordinal};
    return process->gpus[ordinal] = gpu;
}

static void count_context_changes(const struct replay_process *process)
{
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
        if (process->gpus[ordinal])
            process->gpus[ordinal]->context_changes++;
}

void gpus_leave(struct replay_process *process)
{
    process->is_gone = true;
    count_context_changes(process);
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++) {
        struct replay_gpu *gpu = process->gpus[ordinal];
        if (!gpu)
            continue;
        size_t count = 0;
        FOR_EACH (user, gpu->living)
            if (user->process != process)
                gpu->living.items[count++] = *user;
        gpu->living.count = count;
    }
}

/* A GPU that has less in use than the launch holds shows that a lingering process has died. */
static void drop_the_dead(struct replay_gpu *gpu, uint64_t used_bytes, uint64_t time_us)
{
    for (size_t i = 0; i < gpu->living.count;) {
        struct replay_process *process = gpu->living.items[i].process;
        const struct usage *usage =
            process->has_next || process->alive_us > time_us ? NULL : gpu_usage(gpu);
        if (usage && usage->held_bytes - usage->managed_bytes > used_bytes)
            gpus_leave(process);
        else
            i++;
    }
}

void gpu_learn(struct replay_gpu *gpu, const struct replay_process *process)
{
    const struct record *record = &process->next;
    if ((record->type == VLMT_STATE_END && !process->skipped) ||
        (record->type == VLMT_CONTEXT_END && record->context.id)) {
        count_context_changes(process);
    } else if (record->type == VLMT_CONTEXT_END) {
        if (record->context.device < VLMT_MAX_DEVICES && process->gpus[record->context.device])
            process->gpus[record->context.device]->context_changes++;
    } else if (!gpu || record_has_flag(record->type, RECORD_IS_SAMPLE) ||
               (record->type == VLMT_CONTEXT && process->skipped)) {
        return;
    } else if (record->type == VLMT_CONTEXT) {
        gpu->context_changes++;
    } else if (record_is_reading(record)) {
        gpu->total_bytes = record->reading.total_bytes;
        drop_the_dead(gpu, gpu->total_bytes - record->reading.free_bytes, process->next_time_us);
    } else if (gpu->living.count > 1 && gpu->total_bytes) {
        drop_the_dead(gpu, gpu->total_bytes, process->next_time_us);
    }
}
