/* graph-capture: capturing CUDA graphs, after the KV cache, ran out of room. */
#include "analyzer/diagnose/findings.h"

void find_graph_capture(struct postmortem *report, const struct scene *scene)
{
    const struct gpu_snapshot *gpu = scene->gpu;
    if (!scene_is_full(scene) || finding_exists(report, OUTSIDE_CAUSES "|weights-too-large") ||
        (scene_phase(scene) != PHASE_CUDA_GRAPHS && scene->failure->label.stage != STAGE_CAPTURE))
        return;
    uint64_t graphs_bytes = scene_need_bytes(scene, PHASE_CUDA_GRAPHS);
    struct finding *finding =
        finding_add(report, "graph-capture",
                    "CUDA graphs need memory of their own, and start-up had left too little.");
    EVIDENCE(finding, "All else left %s for them.",
             BYTES(gpu->usage.phase_bytes[PHASE_CUDA_GRAPHS] + gpu->free_bytes));
    EVIDENCE(finding, "%s; how many were still to come is unknown.",
             graphs_bytes ? format("The graphs had reached %s", BYTES(graphs_bytes))
                          : "It failed in the trial run before a graph");
    finding_shrink_cache(report, scene,
                         scene_shortfall_bytes(scene) +
                             larger(2 * graphs_bytes, gpu->total_bytes / 20));
    if (!finding_advise(report, scene, NO_GRAPHS, 0))
        FIX(finding, "Capture fewer batch sizes, or run without graphs.");
}
