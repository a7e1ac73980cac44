/* Gives the facts that stand out. */
#include "analyzer/diagnose/undetermined.h"

#include "analyzer/measure/stack_names.h"

struct finding undetermined(const struct account *account)
{
    const struct failure *failure = account->evidence->failure;
    const struct gpu_snapshot *gpu = account->evidence->gpu;
    struct finding finding = {"undetermined", "The trace proves no cause. See what filled the GPU.",
                              .standing = STANDING_REMARK};
    if (!failure->bytes)
        EVIDENCE(finding, "The call that failed states no size.");
    else if (gpu->is_free_measured && failure->bytes > gpu->total_bytes)
        EVIDENCE(finding,
                 "The allocation is larger than the whole GPU, so freeing memory cannot help.");

    const uint64_t *bytes = gpu->usage.phase_bytes;
    int largest = 0;
    for (int phase = 1; phase < PHASE_COUNT; phase++)
        largest = bytes[phase] > bytes[largest] ? phase : largest;
    if (bytes[largest] >= MIB && gpu->is_total_known)
        EVIDENCE(finding, "%s: %s (%u%% of the GPU), the largest phase.", phase_titles[largest],
                 BYTES(bytes[largest]), percent_of_gpu(bytes[largest], gpu));
    FOR_EACH (holder, gpu->holders) {
        if (!phase_is_weights(holder->label.phase) && holder->label.phase != PHASE_KV_CACHE &&
            holder->count > 1 && percent_of_gpu(holder->bytes, gpu) >= 10) {
            EVIDENCE(finding, "%s holds %s, in %llu allocations.",
                     stack_inner_title(holder->process, holder->stack), BYTES(holder->bytes),
                     (unsigned long long)holder->count);
            break;
        }
    }
    if (largest == PHASE_UNKNOWN && bytes[largest])
        FIX(finding, estimated(CHANGE_OTHER, 0),
            "To name that memory, write rules for the largest holders' functions, and "
            "report again with --rules FILE.");
    return finding;
}
