/* untracked-growth: use of the GPU rose with no allocation to show for it. */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_untracked_growth(const struct account *account)
{
    const struct gpu_snapshot *gpu = account->evidence->gpu;
    uint64_t bytes = account->rows[ROW_UNTRACKED];
    if (percent_of_gpu(bytes, gpu) < 4)
        return NO_FINDING;
    struct finding finding = {"untracked-growth",
                              "Use of the GPU rose with no allocation to show for it.",
                              "untracked memory",
                              STANDING_CHANGED,
                              bytes,
                              .knock_on_bytes = account->rows[ROW_CONTEXTS] / 2};
    EVIDENCE(finding, "%s is untracked, about %s more than CUDA contexts and kernels explain.",
             BYTES(gpu->untracked_bytes), BYTES(bytes));
    if (gpu->others_view == OTHERS_KNOWN) {
        EVIDENCE(finding, "NVML charges it to no other process.");
    } else {
        EVIDENCE(finding, "It may be another process that started later: NVML could not say.");
        FIX(finding, replayed(CHANGE_REMOVE_PROCESS, 0),
            "Look for another process with nvidia-smi on the host, and end it or choose another "
            "GPU.");
    }
    FIX(finding, estimated(CHANGE_OTHER, 0),
        "Look for what takes memory without an allocation call: kernels that are compiled and "
        "loaded without end, "
        "graphs that are never destroyed, a raised stack limit.");
    return finding;
}
