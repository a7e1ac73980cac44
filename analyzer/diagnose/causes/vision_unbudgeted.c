/* vision-unbudgeted: the vision model arrived after the GPU had been shared out. */
#include "analyzer/diagnose/cause.h"

void find_vision_unbudgeted(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    const uint64_t *firsts = gpu->stages.first_steps;
    enum phase phase = evidence_phase(evidence);
    if (!evidence_is_full(evidence) || finding_exists(diagnosis, OUTSIDE_CAUSES) ||
        !firsts[PHASE_KV_CACHE] ||
        (firsts[PHASE_VISION_WEIGHTS] && firsts[PHASE_VISION_WEIGHTS] < firsts[PHASE_KV_CACHE]))
        return;
    bool is_warm_up = phase == PHASE_VISION_ACTIVATIONS && firsts[PHASE_VISION_WEIGHTS] &&
                      !gpu->passes.latest[phase].survived_bytes &&
                      evidence->failure->bytes < gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    if (phase != PHASE_VISION_WEIGHTS && !is_warm_up)
        return;

    uint64_t weights_bytes = larger(evidence_need_bytes(evidence, PHASE_VISION_WEIGHTS),
                                    evidence->model->projector_bytes);
    uint64_t room_bytes = gpu->free_bytes + gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    uint64_t missing_bytes =
        less_by(weights_bytes + larger(weights_bytes / 2,
                                       2 * evidence_need_bytes(evidence, PHASE_VISION_ACTIVATIONS)),
                room_bytes) +
        256 * MIB;
    struct finding *finding =
        finding_add(diagnosis, "vision-unbudgeted",
                    "The vision model loads after the LLM and its KV cache have taken the GPU.");
    EVIDENCE(finding, "They left %s; its weights take %s, and it needs room to work as well.",
             BYTES_BESIDE(room_bytes, weights_bytes), BYTES_BESIDE(weights_bytes, room_bytes));
    finding_shrink_cache(diagnosis, evidence, missing_bytes);
    if (!finding_advise(diagnosis, evidence, VISION_ON_CPU, (double)missing_bytes))
        FIX(finding, "Leave about %s more for it, or keep it on the CPU.", BYTES(missing_bytes));
}
