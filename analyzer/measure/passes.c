/* Tells where a pass ends by its activations falling back to their floor. */
#include "analyzer/measure/passes.h"

#include <stdlib.h>

#include "analyzer/base/kept_hash.h"

enum {
    FLOOR_SLACK_BYTES = 1 << 20,
    RECENT_SIZES = 4096,
};

/* By stack. Passes are over only later, so the current one's sizes are kept apart. */
struct stack_sizes {
    struct sizes_key {
        uint64_t process, stack;
    } key;
    enum phase phase;
    uint64_t pass, pass_bytes, pass_count, earlier_bytes;
    UT_hash_handle hh;
};

static void see_size(struct passes *passes, const struct allocation *allocation)
{
    struct sizes_key key = {allocation->step->process->index, allocation->stack};
    if (!passes->recent_sizes)
        passes->recent_sizes = keep_zeroed(RECENT_SIZES, sizeof(struct stack_sizes *));
    struct stack_sizes **recent = &passes->recent_sizes[allocation->stack % RECENT_SIZES],
                       *sizes = *recent;
    if (!sizes || sizes->key.stack != key.stack || sizes->key.process != key.process)
        HASH_FIND(hh, passes->sizes, &key, sizeof key, sizes);
    if (!sizes) {
        sizes = keep_zeroed(1, sizeof *sizes);
        *sizes = (struct stack_sizes){key, .phase = allocation->label.phase};
        HASH_ADD(hh, passes->sizes, key, sizeof key, sizes);
    }
    *recent = sizes;
    if (sizes->pass != passes->latest[sizes->phase].number) {
        keep_larger(&sizes->earlier_bytes, sizes->pass_bytes);
        sizes->pass = passes->latest[sizes->phase].number;
        sizes->pass_bytes = sizes->pass_count = 0;
    }
    sizes->pass_count++;
    keep_larger(&sizes->pass_bytes, allocation->bytes);
}

uint64_t passes_allocation_count(const struct passes *passes, const struct replay_process *process,
                                 uint32_t stack)
{
    struct sizes_key key = {process->index, stack};
    const struct stack_sizes *sizes;
    HASH_FIND(hh, passes->sizes, &key, sizeof key, sizes);
    return sizes ? sizes->pass_count : 0;
}

/* Profiling and a request reach the same line of the model through different callers. */
static bool is_same_line(const struct catalog *catalog, uint32_t one, uint32_t other)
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

uint64_t passes_earlier_size(const struct passes *passes, const struct replay_process *process,
                             uint32_t stack)
{
    uint64_t bytes = 0;
    for (const struct stack_sizes *sizes = passes->sizes; sizes; sizes = sizes->hh.next) {
        if (sizes->key.process != process->index ||
            sizes->phase != catalog_label(&process->ledger->catalog, stack).phase ||
            !is_same_line(&process->ledger->catalog, (uint32_t)sizes->key.stack, stack))
            continue;
        keep_larger(&bytes, sizes->earlier_bytes);
        if (sizes->pass != passes->latest[sizes->phase].number)
            keep_larger(&bytes, sizes->pass_bytes);
    }
    return bytes;
}

static void end_pass(struct pass *pass, uint64_t level_bytes)
{
    keep_larger(&pass->survived_bytes, pass->peak_bytes - pass->floor_bytes);
    pass->number++;
    pass->start_step = 0;
    pass->floor_bytes = pass->peak_bytes = level_bytes;
}

static void see_pass(struct passes *passes, const struct allocation *allocation)
{
    enum phase phase = allocation->label.phase;
    struct pass *pass = &passes->latest[phase], *vision = &passes->latest[PHASE_VISION_ACTIVATIONS];
    uint64_t level = allocation->usage->phase_bytes[phase];
    uint64_t before = allocation->has_failed ? level : less_by(level, allocation->bytes);
    if (before <= pass->floor_bytes + FLOOR_SLACK_BYTES &&
        (pass->peak_bytes > pass->floor_bytes + FLOOR_SLACK_BYTES || !pass->start_step))
        end_pass(pass, before);
    if (!pass->start_step)
        pass->start_step = allocation->step->number;
    keep_larger(&pass->peak_bytes, level);

    if (phase == PHASE_LLM_ACTIVATIONS && vision->start_step && !allocation->has_failed) {
        uint64_t left = allocation->usage->phase_bytes[PHASE_VISION_ACTIVATIONS];
        /* Tensors of which none was freed are the pixels of a pass that is still to come. */
        if (left == vision->peak_bytes && allocation->usage->tensor_bytes)
            vision->peak_bytes = vision->floor_bytes;
        end_pass(vision, left);
        vision->is_marked_off |= !stage_is_start_up(allocation->label.stage);
    }
}

void passes_see(struct passes *passes, const struct allocation *allocation)
{
    if (!phase_is_activations(allocation->label.phase))
        return;
    see_pass(passes, allocation);
    if (!allocation->has_failed)
        see_size(passes, allocation);
}
