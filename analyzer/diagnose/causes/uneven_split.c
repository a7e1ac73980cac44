/* uneven-split: one GPU carries more of the model, and its peers have room. */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_uneven_split(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu, *peer = NULL;
    for (size_t i = 0; i < evidence->gpu_count; i++) {
        const struct gpu_snapshot *other = &evidence->gpus[i];
        if (other != gpu && usage_weights(&other->usage) && other->is_free_measured &&
            (!peer || other->free_bytes > peer->free_bytes))
            peer = other;
    }
    /* Ranks load side by side, and one is always ahead. */
    if (!peer || (evidence->work->is_loading &&
                  peer->gpu->users.items[0].process != evidence->failure->process))
        return NO_FINDING;
    uint64_t extra_bytes = less_by(usage_weights(&gpu->usage), usage_weights(&peer->usage));
    uint64_t spare_bytes = peer->free_bytes + peer->usage.cached_bytes;
    uint64_t movable_bytes = smaller(spare_bytes, extra_bytes);
    if (percent_of_gpu(extra_bytes, gpu) < 5 || percent_of_gpu(spare_bytes, gpu) < 5)
        return NO_FINDING;
    uint64_t vision_bytes = gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    bool has_tower = peer->usage.phase_bytes[PHASE_VISION_WEIGHTS] < vision_bytes / 100;
    struct finding finding = {
        "uneven-split",
        has_tower ? "This GPU carries the whole vision model, while another has room."
                  : "This GPU carries more of the model than another that has room.",
        "its larger share",
        STANDING_WASTE,
        movable_bytes / 2,
        .knock_on_bytes = account->rows[ROW_STRANDED] / 2,
        .is_own_need = true};
    EVIDENCE(finding, "It has %s of weights%s.", BYTES(usage_weights(&gpu->usage)),
             has_tower ? format(", %s of them vision", BYTES(vision_bytes)) : "");
    EVIDENCE(finding, "GPU %u has %s, and %s free.", peer->gpu->ordinal,
             BYTES(usage_weights(&peer->usage)), BYTES(peer->free_bytes));
    if (offer_remedy(&finding, account, EVEN_SPLIT, 0, estimated(CHANGE_EVEN_SPLIT, 0)))
        return finding;
    /* An engine with a flag for its split was just seen not to fit under any. */
    if (launch_config_setting(evidence->setup, ROLE_LAYER_SPLIT))
        offer_remedy(&finding, account, SHRINK_CACHE, (double)account->deficit.likely_bytes,
                     estimated(CHANGE_SCALE_CACHE, 0));
    FIX(finding, replayed(CHANGE_EVEN_SPLIT, 0),
        "Move about %s of layers%s to GPU %u, with the engine's split or device map.",
        BYTES(movable_bytes / 2), has_tower ? ", or the vision model," : "", peer->gpu->ordinal);
    return finding;
}
