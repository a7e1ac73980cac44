/* no-headroom: a KV cache that was set aside in advance left too little for an ordinary request. */
#include "analyzer/diagnose/cause.h"

enum {
    TIGHT_PERCENT = 15
};

void find_no_headroom(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!evidence_is_full(evidence) || !gpu->is_free_measured ||
        finding_exists(diagnosis, OUTSIDE_CAUSES "|vision-unbudgeted|context-too-long"))
        return;
    enum phase phase = evidence_phase(evidence);
    uint64_t cache_bytes = evidence_cache_bytes(evidence),
             room_bytes = evidence_headroom_bytes(evidence), bytes = evidence->failure->bytes;
    bool is_cache = phase == PHASE_KV_CACHE;
    bool is_ordinary = (is_cache ? evidence->fraction_flag != NULL
                                 : percent_of_gpu(bytes, gpu) <= TIGHT_PERCENT) &&
                       evidence_shortfall_bytes(evidence) <= cache_bytes / 2;
    room_bytes = less_by(room_bytes, is_cache ? bytes : 0);
    if (!is_ordinary || percent_of_gpu(room_bytes, gpu) > TIGHT_PERCENT ||
        cache_bytes <= room_bytes)
        return;

    bool is_first = !diagnosis->findings.count;
    struct finding *finding = finding_add(
        diagnosis, "no-headroom", "The KV cache left too little of the GPU for the work itself.");
    EVIDENCE(finding, "It was set aside in advance, and takes %s (%u%% of the GPU).",
             BYTES(cache_bytes), percent_of_gpu(cache_bytes, gpu));
    if (is_cache)
        EVIDENCE(finding, "It did not fit itself, by at least %s.",
                 BYTES(evidence_shortfall_bytes(evidence)));
    else
        EVIDENCE(finding, "After it, the weights and the context, %s (%u%%) was left.",
                 BYTES(room_bytes), percent_of_gpu(room_bytes, gpu));
    if (!is_cache && gpu->usage.cached_bytes > larger(bytes, room_bytes / 4))
        EVIDENCE(finding, "%s of that was cached in pieces too small to use.%s",
                 BYTES(gpu->usage.cached_bytes),
                 evidence->failure->process->ledger->counts.whole_segments
                     ? " Expandable segments may win some back, but are no sure cure."
                     : "");
    if (is_first && bytes && !is_cache)
        EVIDENCE(finding, "The request, %s, is an ordinary one.", BYTES(bytes));
    uint64_t missing_bytes = phase_is_activations(phase)
                                 ? evidence_spike(evidence, phase).missing_bytes
                                 : evidence_shortfall_bytes(evidence) + (is_cache ? 0 : bytes);
    /* What start-up had still to allocate is unknown; the engines' defaults leave this much. */
    bool is_starting = is_cache || stage_is_start_up(evidence->failure->label.stage);
    uint64_t margin_bytes = is_starting
                                ? gpu->total_bytes / 16 + evidence->model->projector_bytes * 3 / 2
                                : gpu->total_bytes / 50;
    missing_bytes = is_cache ? missing_bytes + margin_bytes : larger(missing_bytes, margin_bytes);
    if (!finding_shrink_cache(diagnosis, evidence, missing_bytes))
        FIX(finding,
            "Free about %s: a smaller KV cache is not enough alone, so shrink the batch or the "
            "model too.",
            BYTES(missing_bytes));
}
