/* other-process: memory held outside this launch decided it. */
#include "analyzer/diagnose/findings.h"

static bool is_decisive(const struct scene *scene, uint64_t others_bytes)
{
    const struct gpu_snapshot *gpu = scene->gpu;
    uint64_t own_bytes = scene->model->weight_bytes / larger(scene->gpu_count, 1);
    if (scene->is_at_sizing && scene->engine->fraction_flag) {
        /* vLLM wants its whole fraction free at the start, and counts what others take later. */
        double fraction = scene_requested_fraction(scene);
        bool has_arrived =
            gpu->untracked_bytes + gpu->others_bytes > gpu->first_beyond_bytes + others_bytes / 2;
        return scene->engine->fraction_base == OF_TOTAL &&
               (has_arrived || (!usage_weights(&gpu->usage) &&
                                (double)scene_capacity_bytes(scene) <
                                    (fraction > 0 ? fraction : 0.9) * (double)gpu->total_bytes));
    }
    if (!scene_is_full(scene) || others_bytes < scene_shortfall_bytes(scene))
        return false;
    if (phase_is_weights(scene_phase(scene)) &&
        own_bytes > scene_capacity_bytes(scene) + others_bytes)
        return false;
    /* A cache that was sized to what the others left would only have been larger without them. */
    return scene_cache_bytes(scene) < others_bytes || gpu->first_beyond_bytes < others_bytes ||
           scene_phase(scene) == PHASE_KV_CACHE || !gpu->stages.sizing_free_bytes;
}

void find_other_process(struct postmortem *report, const struct scene *scene)
{
    const struct gpu_snapshot *gpu = scene->gpu;
    bool is_known = gpu->others_view == OTHERS_KNOWN;
    /* Without NVML: what was gone before the launch began, beyond its own context. */
    uint64_t bytes = is_known ? gpu->others_bytes
                              : less_by(smaller(gpu->untracked_bytes, gpu->first_beyond_bytes),
                                        scene_context_bytes(scene));
    if (!bytes || percent_of_gpu(bytes, gpu) < (is_known ? 8U : 4U) || !is_decisive(scene, bytes))
        return;

    struct finding *finding =
        finding_add_cause(report, scene, "other-process",
                          "Memory held outside this launch left too little of the GPU.");
    EVIDENCE(finding,
             is_known ? "Other processes held %s (%u%% of the GPU)."
                      : "About %s (%u%% of the GPU) was in use before the launch took any; NVML "
                        "could not say by whom.",
             BYTES(bytes), percent_of_gpu(bytes, gpu));
    for (size_t i = 0; i < gpu->others.count && i < 3; i++) {
        const struct neighbour *other = &gpu->others.items[i];
        EVIDENCE(finding, "%s (pid %u)%s%s.", *other->name ? other->name : "A process", other->pid,
                 other->bytes ? format(" held %s", BYTES(other->bytes)) : " was there",
                 text_matches("VLLM::*|sglang::*|ray::*", other->name)
                     ? "; it is an engine's worker, perhaps left by an earlier launch"
                     : "");
    }
    if (scene->failure && scene->failure->bytes)
        EVIDENCE(finding, "The request, %s, would have fitted without them.",
                 BYTES(scene->failure->bytes));
    double fitting =
        (double)(gpu->free_bytes + gpu->usage.held_bytes) / (double)gpu->total_bytes - 0.03;
    if (scene->is_at_sizing && !usage_weights(&gpu->usage) && fitting > 0.1 &&
        fitting * (double)gpu->total_bytes > 1.2 * (double)scene->model->weight_bytes + (double)GIB)
        finding_set_fraction(finding, scene, fitting - 0.005,
                             "asks only for what is free; the KV cache will be smaller");
    if (gpu->others.count)
        FIX(finding,
            "End pid %u if it is no longer needed, or choose another GPU with "
            "CUDA_VISIBLE_DEVICES.",
            gpu->others.items[0].pid);
    else
        FIX(finding, "Find it with nvidia-smi on the host, and end it or choose another GPU.");
}
