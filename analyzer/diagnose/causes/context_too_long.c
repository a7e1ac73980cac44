/* context-too-long: the KV cache follows the context length, and does not fit. */
#include "analyzer/diagnose/cause.h"

void find_context_too_long(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!evidence_is_full(evidence) || evidence_phase(evidence) != PHASE_KV_CACHE ||
        evidence->fraction_flag ||
        finding_exists(diagnosis, OUTSIDE_CAUSES "|uneven-split|wide-weights|weights-too-large"))
        return;
    uint64_t need_bytes = evidence_need_bytes(evidence, PHASE_KV_CACHE),
             tokens = evidence_context_tokens(evidence);
    uint64_t room_bytes = gpu->usage.phase_bytes[PHASE_KV_CACHE] + gpu->free_bytes;
    if (percent_of_gpu(need_bytes, gpu) < 4 || need_bytes < evidence_headroom_bytes(evidence) / 2)
        return;
    bool is_set_aside = evidence_cache_bytes(evidence) != 0;
    struct finding *finding = finding_add(
        diagnosis, "context-too-long",
        is_set_aside ? "The KV cache for this context length does not fit beside the weights."
                     : "The KV cache grew with the sequences until the GPU was full.");
    EVIDENCE(finding, "It needs at least %s, and there is room for %s.",
             BYTES_BESIDE(need_bytes, room_bytes), BYTES_BESIDE(room_bytes, need_bytes));
    if (is_set_aside && tokens && evidence->context_flag)
        EVIDENCE(finding, "The context is %llu tokens%s.", (unsigned long long)tokens,
                 launch_config_number(evidence->setup, ROLE_CONTEXT_TOKENS) > 0
                     ? ""
                     : ", the model's own, if nothing lowered it");

    /* Compute buffers, and a vision model, come after the cache. */
    uint64_t later_bytes =
        larger(gpu->total_bytes / 16, 768 * MIB) + evidence->model->projector_bytes * 3 / 2;
    uint64_t missing_bytes = less_by(need_bytes + later_bytes, room_bytes);
    if (is_set_aside && missing_bytes < need_bytes &&
        finding_advise(diagnosis, evidence, SHRINK_CACHE, (double)missing_bytes))
        finding_advise(diagnosis, evidence, NARROW_CACHE, 0);
    else if (!finding_advise(diagnosis, evidence, OFFLOAD_WEIGHTS, (double)missing_bytes) ||
             !is_set_aside)
        FIX(finding,
            "Shorten the context or run fewer sequences at once, to %.0f%% or less; or quantise "
            "the cache.",
            100 * (double)less_by(room_bytes, room_bytes / 8) / (double)need_bytes);
}
