/* no-headroom: a KV cache that was set aside in advance left too little for an ordinary request. */
#include "analyzer/findings/findings.h"

enum {
    TIGHT_PERCENT = 15
};

/* A cache that grows inside the forward pass was not set aside, and no fraction controls it. */
static bool is_set_aside(const struct holder *holder)
{
    const struct catalog *catalog = &holder->process->ledger->catalog;
    if (holder->label.phase != PHASE_KV_CACHE || holder->label.stage == STAGE_SERVE)
        return false;
    for (uint32_t id = holder->stack; id && holder->label.stage == STAGE_OTHER;
         id = catalog_stack(catalog, id)->caller)
        if (phase_is_activations(catalog_label(catalog, id).phase))
            return false;
    return true;
}

void find_no_headroom(struct postmortem *report, const struct failure *failure,
                      const struct gpu_snapshot *gpu)
{
    enum phase phase = failure->label.phase;
    uint64_t cache_bytes = 0;
    FOR_EACH (holder, gpu->holders)
        cache_bytes += is_set_aside(holder) ? holder->bytes : 0;

    uint64_t room_bytes = room_after_weights(gpu) - cache_bytes;
    bool is_ordinary = phase != PHASE_KV_CACHE && !phase_is_weights(phase) &&
                       percent_of_gpu(failure->bytes, gpu) <= TIGHT_PERCENT &&
                       shortfall_bytes(failure, gpu) <= cache_bytes / 2;
    if (!is_gpu_full(failure, gpu) || !gpu->is_free_measured || !is_ordinary ||
        percent_of_gpu(room_bytes, gpu) > TIGHT_PERCENT || cache_bytes <= room_bytes ||
        finding_exists(report, "leak|duplicate-model") || is_crowded_out(failure, gpu) ||
        is_fragmented(failure, gpu, room_bytes))
        return;

    struct finding *finding = finding_add(
        report, "no-headroom", "The KV cache left too little of the GPU for the work itself.");
    EVIDENCE(finding, "It was set aside in advance, and takes %s (%u%% of the GPU).",
             BYTES(cache_bytes), percent_of_gpu(cache_bytes, gpu));
    EVIDENCE(finding, "After it, the weights and the context, %s (%u%%) was left.",
             BYTES(room_bytes), percent_of_gpu(room_bytes, gpu));
    EVIDENCE(finding, "A smaller cache would have left room for the request, %s.",
             BYTES(failure->bytes));
    uint64_t missing_bytes = shortfall_bytes(failure, gpu);
    FIX(finding,
        "Shrink the KV cache by %s or more: lower the engine's memory fraction or, where the "
        "cache follows it, the context length.",
        BYTES(missing_bytes ? missing_bytes : failure->bytes));
}
