/* graph-capture: capturing CUDA graphs, after the KV cache, ran out of room. */
#include "analyzer/diagnose/cause.h"

void find_graph_capture(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!evidence_is_full(evidence) ||
        finding_exists(diagnosis, OUTSIDE_CAUSES "|weights-too-large") ||
        (evidence_phase(evidence) != PHASE_CUDA_GRAPHS &&
         evidence->failure->label.stage != STAGE_CAPTURE))
        return;
    uint64_t graphs_bytes = evidence_need_bytes(evidence, PHASE_CUDA_GRAPHS);
    struct finding *finding =
        finding_add(diagnosis, "graph-capture",
                    "CUDA graphs need memory of their own, and start-up had left too little.");
    EVIDENCE(finding, "All else left %s for them.",
             BYTES(gpu->usage.phase_bytes[PHASE_CUDA_GRAPHS] + gpu->free_bytes));
    EVIDENCE(finding, "%s; how many were still to come is unknown.",
             graphs_bytes ? format("The graphs had reached %s", BYTES(graphs_bytes))
                          : "It failed in the trial run before a graph");
    finding_shrink_cache(diagnosis, evidence,
                         evidence_shortfall_bytes(evidence) +
                             larger(2 * graphs_bytes, gpu->total_bytes / 20));
    if (!finding_advise(diagnosis, evidence, NO_GRAPHS, 0))
        FIX(finding, "Capture fewer batch sizes, or run without graphs.");
}
