/* fragmentation: cached memory would cover the rest of the work, but in pieces that cannot serve
 * it. */
#include <string.h>

#include "analyzer/diagnose/causes/cause.h"

static const char *what_forbids_expanding(const struct evidence *evidence)
{
    const struct launch_setting *setting =
        launch_config_obstacle(evidence->setup, ROLE_EXPANDABLE_SEGMENTS);
    return setting                                                      ? setting->name
           : evidence->setup->observed.facts[FACT_HAS_KV_CONNECTOR] > 0 ? "The KV connector"
                                                                        : NULL;
}

/* The variable that is already set wins, and keeps its other options. */
static void offer_expandable(struct finding *finding, const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct replay *replay = evidence->summary->replay;
    const char *name = replay_variable(replay, "PYTORCH_ALLOC_CONF") &&
                               !replay_variable(replay, "PYTORCH_CUDA_ALLOC_CONF")
                           ? "PYTORCH_ALLOC_CONF"
                           : "PYTORCH_CUDA_ALLOC_CONF";
    const char *now = replay_variable(replay, name);
    const char *obstacle = what_forbids_expanding(evidence);
    struct change release = estimated(CHANGE_RELEASE_HOLDER, 0),
                  expand = estimated(CHANGE_EXPANDABLE_SEGMENTS, 0);
    if (obstacle)
        offer_smaller_cache(finding, account, offer_wanted_bytes(account));
    if (evidence->failure->process->ledger->counts.paged_segments)
        FIX(*finding, release,
            "Expandable segments are on already. Free or reuse the tensors that pin the pages.");
    else if (now && strstr(now, "expandable_segments:True"))
        FIX(*finding, expand,
            "Expandable segments were requested, but did not apply. Export %s before Python "
            "starts, and "
            "check that the engine leaves it alone.",
            name);
    else if (obstacle)
        FIX(*finding, release,
            "Free or reuse the tensors that pin the segments. %s forbids expandable ones.",
            obstacle);
    else
        offer_variable(
            finding, name,
            format("%s%sexpandable_segments:True", now ? now : "", now && *now ? "," : ""),
            "lets PyTorch give back the unused pages of a segment, at almost no cost", expand);
}

/* A tensor that is replaced by ever larger ones leaves each old block behind. */
static bool is_of_regrowth(const struct evidence *evidence)
{
    FOR_EACH (kept, evidence->work->kept)
        if (kept->is_regrown && kept->stack == evidence->failure->stack)
            return true;
    return false;
}

/* Any allocator wastes a share of a pass. That is the cause only if the same pass had fitted, and
 * nothing else explains it. */
static bool is_usual_waste(const struct account *account)
{
    return account->rows[ROW_STRANDED] < account->forecast.peak.bytes / 3;
}

/* A failure leaves the cache in pieces. And a first pass that strands its own memory may have
 * needed more than the forecast says. */
static enum standing standing_of(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    if (is_usual_waste(account))
        return STANDING_BASELINE;
    if (account_is_mostly_stranded(account))
        return is_of_regrowth(evidence) || evidence->summary->failures.other_count
                   ? STANDING_WORK
                   : STANDING_CHANGED;
    return !account->forecast.earlier && evidence->work->rounds.now.site &&
                   2 * account->pinned[ROW_WORK] > account->rows[ROW_STRANDED]
               ? STANDING_BASELINE
               : STANDING_WORK;
}

struct finding find_fragmentation(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct forecast *forecast = &account->forecast;
    uint64_t cached_bytes = account->rows[ROW_STRANDED],
             rest_bytes = forecast->peak.bytes - forecast->held_bytes;
    if (!evidence->failure->bytes ||
        percent_of_gpu(cached_bytes, evidence->gpu) < (cached_bytes > 2 * rest_bytes ? 5U : 8U) ||
        (is_usual_waste(account) && (!forecast->earlier || account->spike.rise_bytes)) ||
        cached_bytes + evidence_free_bytes(evidence) <
            rest_bytes + account_waste_of(less_by(rest_bytes, evidence_failed_bytes(evidence))))
        return NO_FINDING;

    const struct holder *pin = NULL;
    uint64_t stranded_bytes = 0;
    FOR_EACH (holder, evidence->gpu->holders) {
        stranded_bytes += holder->stranded_bytes;
        pin = !pin || holder->stranded_bytes > pin->stranded_bytes ? holder : pin;
    }
    bool is_pinned = pin && stranded_bytes >= cached_bytes / 2;
    struct finding finding = {
        "fragmentation",
        is_pinned
            ? "Enough memory was cached, but live tensors kept it in pieces that were too small."
            : "An allocator kept unused memory that this allocation could not reach.",
        "the stranded cache", standing_of(account), .excess_bytes = cached_bytes};
    EVIDENCE(finding, "%s was cached and unused.", BYTES(cached_bytes));
    if (is_pinned) {
        EVIDENCE(finding, "%s of it is pinned by %s from %s.", BYTES(pin->stranded_bytes),
                 BYTES(pin->bytes), stack_inner_title(pin->process, pin->stack));
        offer_expandable(&finding, account);
        FUTILE(finding, "torch.cuda.empty_cache(), which PyTorch had already tried.");
    } else {
        FIX(finding, replayed(CHANGE_EMPTY_CACHE, 0),
            "Empty the cache before this step: torch.cuda.empty_cache(), or cudaMemPoolTrimTo for "
            "a pool.");
    }
    return finding;
}
