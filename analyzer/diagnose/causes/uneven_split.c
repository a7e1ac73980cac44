/* uneven-split: one GPU carries more of the model, and its peers have room. */
#include "analyzer/diagnose/cause.h"

void find_uneven_split(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu, *peer = NULL;
    if (!evidence_is_full(evidence) || finding_exists(diagnosis, OUTSIDE_CAUSES))
        return;
    for (size_t i = 0; i < evidence->gpu_count; i++) {
        const struct gpu_snapshot *other = &evidence->gpus[i];
        if (other != gpu && usage_weights(&other->usage) && other->is_free_measured &&
            (!peer || other->free_bytes > peer->free_bytes))
            peer = other;
    }
    /* Ranks load side by side, and one is always ahead. */
    if (!peer || (phase_is_weights(evidence_phase(evidence)) &&
                  peer->gpu->users.items[0].process != evidence->failure->process))
        return;
    uint64_t vision_bytes = gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    bool has_tower = peer->usage.phase_bytes[PHASE_VISION_WEIGHTS] < vision_bytes / 100;
    uint64_t extra_bytes = less_by(usage_weights(&gpu->usage), usage_weights(&peer->usage));
    if (percent_of_gpu(extra_bytes, gpu) < 5 ||
        less_by(peer->free_bytes, gpu->free_bytes) / 2 <
            larger(evidence_shortfall_bytes(evidence), gpu->total_bytes / 40))
        return;
    struct finding *finding =
        finding_add(diagnosis, "uneven-split",
                    has_tower ? "This GPU carries the whole vision model, while another has room."
                              : "This GPU carries more of the model than another that has room.");
    EVIDENCE(finding, "It has %s of weights%s; GPU %u has %s, and %s free.",
             BYTES(usage_weights(&gpu->usage)),
             has_tower ? format(", %s of them vision", BYTES(vision_bytes)) : "",
             peer->gpu->ordinal, BYTES(usage_weights(&peer->usage)), BYTES(peer->free_bytes));
    FIX(finding, "Move about %s of layers%s to GPU %u, with the engine's split or device map.",
        BYTES(less_by(peer->free_bytes, gpu->free_bytes) / 2),
        has_tower ? ", or the vision model," : "", peer->gpu->ordinal);
}
