/* Only the first replay checks. A repeat skips what that one did. */
#include "analyzer/replay/skipping.h"

#include "analyzer/replay/gpu.h"
#include "common/format/traits.h"

/* Counts what other processes have done to the GPUs that a stretch changes. */
static uint64_t changes_by_others(const struct replay_process *process, uint64_t devices)
{
    uint64_t count = 0;
    for (; devices; devices &= devices - 1) {
        const struct replay_gpu *gpu = process->gpus[__builtin_ctzll(devices)];
        for (size_t i = 0; gpu && i < gpu->users.count; i++) {
            const struct gpu_user *user = &gpu->users.items[i];
            const struct ledger_device *device = &user->process->ledger->devices[user->ordinal];
            if (user->process != process)
                count += device->changes + (user->process->is_gone && device->usage.held_bytes);
        }
    }
    return count;
}

/* The peak of a sum is at no process's own peak, if two of them change at once. */
static bool end_stretch(struct replay_process *process, uint64_t step)
{
    struct stretch *stretch = process->skipped;
    if (!stretch || process->original != process)
        return true;
    stretch->last_step = step;
    if (!stretch->is_skipped ||
        changes_by_others(process, stretch->head.stretch.devices) == process->others_changes)
        return true;
    stretch->is_skipped = false;
    return false;
}

static bool begin_stretch(struct replay_process *process, uint64_t step)
{
    struct stretch *stretch = process->skipped = process->reader.summarised;
    if (stretch->head.stretch.flags & VLMT_HAS_PASS)
        process->raised = (struct raised){0};
    if (process->original != process)
        return true;
    stretch->first_step = step;
    process->others_changes = changes_by_others(process, stretch->head.stretch.devices);
    if (stretch->head.stretch.labels_sum == process->ledger->catalog.labels_sum)
        return true;
    /* Under other rules than the tracer's, a summary has the wrong phases. */
    process->reader.stretches = (stretch_list){0};
    return false;
}

bool skipping_before(struct replay_process *process, uint64_t step)
{
    struct record *record = &process->next;
    bool is_of_summary = record_traits(record->type)->role == RECORD_SUMMARY, is_sound = true;
    if (is_of_summary && !process->reader.summarised) {
        *record = (struct record){.type = VLMT_TICK};
    } else if (record->type == VLMT_STRETCH || record->type == VLMT_STATE) {
        is_sound = end_stretch(process, step);
        if (record->type == VLMT_STRETCH)
            is_sound &= begin_stretch(process, step);
    } else if (is_of_summary) {
        ledger_take_summary(process->ledger, record);
    }
    return is_sound;
}

void skipping_after(struct replay_process *process)
{
    if (process->next.type == VLMT_STATE_END)
        process->skipped = NULL;
}
