/* kv-preallocation: no fault: most of the memory is a KV cache that the engine takes at the start.
 */
#include "analyzer/diagnose/cause.h"

void find_kv_preallocation(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes = evidence_cache_bytes(evidence),
             rest_bytes = usage_in_use(&gpu->usage) - smaller(bytes, usage_in_use(&gpu->usage));
    if (evidence->failure || diagnosis->findings.count || percent_of_gpu(bytes, gpu) < 25 ||
        bytes < usage_weights(&gpu->usage) / 4 * 3)
        return;
    bool is_well = !summary_ended_badly(evidence->summary);
    struct finding *finding = finding_add(
        diagnosis, "kv-preallocation",
        format("%s the engine sets a KV cache aside at the start, whether or not requests fill it.",
               is_well
                   ? "This is no fault:"
                   : "The trace shows no memory cause for the ending. The GPU looks full since"));
    EVIDENCE(finding, "The KV cache takes %s (%u%% of the GPU); the weights and the rest, %s.",
             BYTES(bytes), percent_of_gpu(bytes, gpu), BYTES(rest_bytes));
    struct advice advice = {evidence, SHRINK_CACHE, (double)bytes / 2, .changes = {0}};
    if (remedies_give(&advice))
        FIX(finding, "%sTo leave room for other programs: %s",
            is_well ? "Nothing needs to change. " : "", advice.fix.text);
    else
        FIX(finding, "%sTo use less, lower the engine's memory fraction or context length.",
            is_well ? "Nothing needs to change. " : "");
}
