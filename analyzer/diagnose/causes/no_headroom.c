/* no-headroom: a KV cache that was set aside in advance left too little for ordinary work. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"

enum {
    TIGHT_PERCENT = 15,
    RESERVE_PERCENT = 40,
    CONSTRUCTOR_FRAMES = 4, /* a helper of its own, and two comprehensions */
};

/* The tensors with no name that one line made once the weights were there: in a constructor, or far
 * beyond what a pass needs. */
static bool is_reserve(const struct evidence *evidence, const struct holder *holder,
                       uint64_t work_bytes)
{
    const struct work *work = evidence->work;
    if (holder->process != evidence->failure->process || holder->label.phase != PHASE_UNKNOWN ||
        waves_are_many(holder->waves, holder->label) ||
        role_is_in_model(evidence_role(evidence, holder->stack)) || !work->loads.all.count ||
        work->loads.all.items[0].step > holder->first.step)
        return false;
    if (model_loads_is_loader(&work->loads, holder->stack))
        return false;
    return stack_mentions(holder->process, holder->stack, "__init__", CONSTRUCTOR_FRAMES) ||
           (work->rounds.now.site && holder->count > 2 && holder->bytes > 4 * work_bytes);
}

/* What it is for is unknown, but it is the same trouble. */
static struct finding find_unnamed_reserve(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct holder *holder = NULL;
    uint64_t held_bytes = 0;
    bool is_unfinished = false;
    FOR_EACH (other, evidence->gpu->holders) {
        if (percent_of_gpu(other->bytes, evidence->gpu) >= 1 &&
            is_reserve(evidence, other, account->forecast.peak.bytes)) {
            holder = holder ? holder : other;
            held_bytes += other->bytes;
            is_unfinished |= other->stack == evidence->failure->stack;
        }
    }
    if (!holder || percent_of_gpu(held_bytes, evidence->gpu) < RESERVE_PERCENT ||
        held_bytes < loading_held_bytes(evidence))
        return NO_FINDING;
    uint64_t bytes = held_bytes + (is_unfinished ? evidence_failed_bytes(evidence) : 0);
    const char *place = stack_inner_title(holder->process, holder->stack);
    struct finding finding = {
        "no-headroom",
        "Memory that was set aside in advance left too little of the GPU for the work itself.",
        "what was set aside",
        STANDING_RESERVE,
        bytes - bytes / 8,
        .is_own_need = true};
    EVIDENCE(finding, "%s%s made %s (%u%% of the GPU), after the weights had loaded.", place,
             held_bytes > holder->bytes ? " and other such lines" : "", BYTES(held_bytes),
             percent_of_gpu(held_bytes, evidence->gpu));
    uint64_t wanted_bytes =
        larger(2 * account->deficit.likely_bytes, bytes / (is_unfinished ? 2 : 3));
    double share =
        verify_rounded(1 - (double)smaller(wanted_bytes, finding.excess_bytes) / (double)bytes);
    FIX(finding, estimated(CHANGE_SCALE_CACHE, share), "Have %s set aside %.0f%% as much, or less.",
        place, 100 * share);
    return finding;
}

struct finding find_no_headroom(const struct account *account)
{
    if (!account->rows[ROW_CACHE] && !account->evidence->work->is_setting_aside)
        return find_unnamed_reserve(account);
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    bool is_cache = evidence->work->is_setting_aside;
    uint64_t work_bytes = is_cache ? 0 : account->forecast.peak.bytes;
    uint64_t cache_bytes = account->rows[ROW_CACHE] + (is_cache ? account->forecast.peak.bytes : 0);
    uint64_t room_bytes =
        less_by(evidence_headroom_bytes(evidence), is_cache ? evidence_failed_bytes(evidence) : 0);
    /* A buffer that is made at start-up, for the longest context, follows the cache. */
    bool is_buffer =
        !evidence_has_tensors(evidence) && stage_is_start_up(evidence->failure->label.stage);
    bool follows_context = is_buffer && evidence_phase(evidence) == PHASE_LLM_ACTIVATIONS &&
                           !launch_config_requested(evidence->setup, ROLE_BATCH_TOKENS);
    bool is_tight = percent_of_gpu(room_bytes, gpu) <= TIGHT_PERCENT;
    if (!gpu->is_free_measured || (is_cache && !evidence->fraction_flag) ||
        (cache_bytes <= room_bytes && !follows_context) ||
        cache_bytes < (is_buffer ? work_bytes / 2 : (is_tight ? 2 : 3) * work_bytes))
        return NO_FINDING;

    /* The cache must still hold what the work puts into it. */
    struct finding finding = {"no-headroom",
                              "The KV cache left too little of the GPU for the work itself.",
                              "the spare KV cache",
                              STANDING_RESERVE,
                              cache_bytes - larger(is_buffer ? 0 : work_bytes, cache_bytes / 8),
                              is_buffer ? less_by(work_bytes, 256 * MIB) : 0,
                              .is_own_need = true};
    EVIDENCE(finding, "It was set aside in advance, and takes %s (%u%% of the GPU).",
             BYTES(cache_bytes), percent_of_gpu(cache_bytes, gpu));
    if (is_cache)
        EVIDENCE(finding, "It did not fit itself, by at least %s.",
                 BYTES(evidence_shortfall_bytes(evidence)));
    else
        EVIDENCE(finding, "After it, the weights and the CUDA context, %s was left.",
                 BYTES(room_bytes));
    if (!is_cache &&
        gpu->usage.cached_bytes > larger(evidence_failed_bytes(evidence), room_bytes / 4))
        EVIDENCE(finding, "%s of that was cached in pieces too small to use.%s",
                 BYTES(gpu->usage.cached_bytes),
                 evidence->failure->process->ledger->counts.whole_segments
                     ? " Expandable segments may win some back, but are no sure cure."
                     : "");
    if (account->spike.phase != PHASE_COUNT && !account->spike.rise_bytes)
        EVIDENCE(finding, "This pass was no larger than an earlier one.");
    else if (work_bytes >= MIB && evidence->failure->label.stage != STAGE_CAPTURE &&
             !account->spike.is_unusual)
        EVIDENCE(finding, "This pass needs about %s.", BYTES(work_bytes));

    /* What start-up had still to allocate is unknown; the engines' defaults leave this much.
     * An engine that is not seen to serve may be warming up. */
    enum stage stage = evidence->failure->label.stage;
    bool is_starting =
        is_cache || stage_is_start_up(stage) ||
        (evidence->fraction_flag ? stage != STAGE_SERVE : !account->spike.earlier.serving_bytes);
    uint64_t margin_bytes = is_starting ? larger(gpu->total_bytes / 16, is_buffer ? 512 * MIB : 0) +
                                              evidence->model->projector_bytes * 3 / 2
                                        : gpu->total_bytes / (evidence->fraction_flag ? 50 : 16);
    uint64_t wanted_bytes =
        is_cache ? account->deficit.likely_bytes + margin_bytes
                 : larger(offer_wanted_bytes(account) +
                              work_bytes / (account->forecast.source == FORECAST_GUESSED ? 1 : 3),
                          margin_bytes);
    if (follows_context && wanted_bytes >= cache_bytes) /* the buffer gives its share */
        wanted_bytes = (uint64_t)((double)wanted_bytes * (double)cache_bytes /
                                  (double)(cache_bytes + work_bytes));
    else if (!evidence->fraction_flag) /* the margin may not take the whole cache */
        wanted_bytes =
            smaller(wanted_bytes, larger(finding.excess_bytes, account->deficit.likely_bytes));
    if (!offer_smaller_cache(&finding, account, wanted_bytes))
        FIX(finding, estimated(CHANGE_OTHER, 0),
            "Free about %s. The KV cache cannot give all of that, so shrink the batch or the "
            "model too.",
            BYTES(wanted_bytes));
    return finding;
}
