/* other-process: memory held outside this launch decided it. */
#include "analyzer/diagnose/cause.h"

static bool is_decisive(const struct evidence *evidence, uint64_t others_bytes)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t own_bytes = evidence->model->weight_bytes / larger(evidence->gpu_count, 1);
    if (evidence->is_at_sizing && evidence->fraction_flag) {
        /* A fraction of the total must be free at the start, and what others take later counts. */
        double fraction = evidence_requested_fraction(evidence);
        bool has_arrived =
            gpu->untracked_bytes + gpu->others_bytes > gpu->first_beyond_bytes + others_bytes / 2;
        return evidence->engine->fraction_base == OF_TOTAL &&
               (has_arrived || (!usage_weights(&gpu->usage) &&
                                (double)evidence_capacity_bytes(evidence) <
                                    (fraction > 0 ? fraction : 0.9) * (double)gpu->total_bytes));
    }
    if (!evidence_is_full(evidence) || others_bytes < evidence_shortfall_bytes(evidence))
        return false;
    if (phase_is_weights(evidence_phase(evidence)) &&
        own_bytes > evidence_capacity_bytes(evidence) + others_bytes)
        return false;
    /* A cache that was sized to what the others left would only have been larger without them. */
    return evidence_cache_bytes(evidence) < others_bytes ||
           gpu->first_beyond_bytes < others_bytes || evidence_phase(evidence) == PHASE_KV_CACHE ||
           !gpu->stages.sizing_free_bytes;
}

void find_other_process(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    bool is_known = gpu->others_view == OTHERS_KNOWN;
    /* Without NVML: what was gone before the launch began, beyond its own context. */
    uint64_t bytes = is_known ? gpu->others_bytes
                              : less_by(smaller(gpu->untracked_bytes, gpu->first_beyond_bytes),
                                        evidence_context_bytes(evidence));
    if (!bytes || percent_of_gpu(bytes, gpu) < (is_known ? 8U : 4U) ||
        !is_decisive(evidence, bytes))
        return;

    struct finding *finding =
        finding_add_cause(diagnosis, evidence, "other-process",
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
                 engines_list(LIST_WORKERS, other->name)
                     ? "; it is an engine's worker, perhaps left by an earlier launch"
                     : "");
    }
    if (evidence->failure && evidence->failure->bytes)
        EVIDENCE(finding, "The request, %s, would have fitted without them.",
                 BYTES(evidence->failure->bytes));
    double fitting =
        (double)(gpu->free_bytes + gpu->usage.held_bytes) / (double)gpu->total_bytes - 0.03;
    if (evidence->is_at_sizing && !usage_weights(&gpu->usage) && fitting > 0.1 &&
        fitting * (double)gpu->total_bytes >
            1.2 * (double)evidence->model->weight_bytes + (double)GIB)
        finding_set_fraction(finding, evidence, fitting - 0.005,
                             "asks only for what is free; the KV cache will be smaller");
    if (gpu->others.count)
        FIX(finding,
            "End pid %u if it is no longer needed, or choose another GPU with "
            "CUDA_VISIBLE_DEVICES.",
            gpu->others.items[0].pid);
    else
        FIX(finding, "Find it with nvidia-smi on the host, and end it or choose another GPU.");
}
