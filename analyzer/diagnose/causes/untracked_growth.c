/* untracked-growth: use of the GPU rose with no allocation to show for it. */
#include "analyzer/diagnose/cause.h"

void find_untracked_growth(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes =
        less_by(gpu->untracked_bytes,
                larger(evidence_context_bytes(evidence),
                       gpu->others_view == OTHERS_KNOWN ? 0 : gpu->first_beyond_bytes));
    if (!evidence_is_full(evidence) || percent_of_gpu(bytes, gpu) < 4 ||
        bytes < evidence_shortfall_bytes(evidence))
        return;
    struct finding *finding = finding_add(diagnosis, "untracked-growth",
                                          "Use of the GPU rose with no allocation to show for it.");
    EVIDENCE(finding, "%s is untracked, at least %s more than contexts and kernels explain.",
             BYTES(gpu->untracked_bytes), BYTES(bytes));
    EVIDENCE(finding, "%s.",
             gpu->others_view == OTHERS_KNOWN
                 ? "NVML charges it to no other process"
                 : "It may be another process that started later: NVML could not say");
    FIX(finding, "Look for what takes memory without an allocation call: kernels that are compiled "
                 "and loaded without end, graphs that are never destroyed, a raised stack limit.");
}
