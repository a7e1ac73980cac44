/* Nothing says how much more the host wanted, so each fix is an estimate. */
#include "analyzer/diagnose/remedies/less_shared.h"

enum {
    MARGIN_PARTS = 8 /* one part in so many is left for the host to grow in */
};

bool less_shared(struct finding *finding, const struct account *account, uint64_t lacking_bytes,
                 uint64_t pool_bytes)
{
    const struct evidence *evidence = account->evidence;
    const struct usage *usage = &evidence->gpu->usage;
    uint64_t wanted_bytes = lacking_bytes + pool_bytes / MARGIN_PARTS,
             weights_bytes = usage_weights(usage);
    uint64_t work_bytes =
        less_by(usage->held_bytes, weights_bytes + evidence_held_cache_bytes(evidence));
    FUTILE(*finding, "offloading weights or caches to the host. That is the same memory.");
    if (usage->held_bytes <= wanted_bytes)
        return false;

    bool has_fix = offer_smaller_cache(finding, account, wanted_bytes);
    if (work_bytes > wanted_bytes) {
        FIX(*finding, estimated(CHANGE_OTHER, 0),
            "Use smaller inputs or a smaller batch. The work held %s beside the model; take about "
            "%s off that.",
            BYTES(work_bytes), BYTES(wanted_bytes));
        has_fix = true;
    }
    if (!has_fix && weights_bytes / 2 > wanted_bytes)
        FIX(*finding, estimated(CHANGE_SCALE_WEIGHTS, 0.5),
            "Use a smaller model, or a checkpoint with half the bits for each weight. The weights "
            "held %s.",
            BYTES(weights_bytes));
    else if (!has_fix)
        FIX(*finding, estimated(CHANGE_OTHER, 0),
            "Take about %s less on the GPU, from the KV cache, the batch and the model together.",
            BYTES(wanted_bytes));
    return true;
}
