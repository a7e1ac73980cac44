/* leak: memory from one place piles up from step to step. */
#include "analyzer/findings/findings.h"

void find_leak(struct postmortem *report, const struct failure *failure,
               const struct gpu_snapshot *gpu)
{
    uint64_t bytes = piled_up_bytes(gpu, PHASE_COUNT);
    if (!is_gpu_full(failure, gpu) || percent_of_gpu(bytes, gpu) < 3 ||
        bytes < shortfall_bytes(failure, gpu) || bytes < room_after_weights(gpu) / 50)
        return;
    struct finding *finding =
        finding_add(report, "leak", "Memory piled up from step to step, and was never released.");
    EVIDENCE(finding, "It has reached %s.", BYTES(bytes));
    FIX(finding, "Release what the largest holder keeps. No flag cures a leak.");
}
