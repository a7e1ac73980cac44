/* kv-budget-refused: the weights and the profile run leave too little for the KV cache, and the
 * engine exits. */
#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/remedies/more_gpus.h"
#include "analyzer/diagnose/remedies/replan.h"
#include "analyzer/diagnose/start_up.h"

static struct finding refusal(const char *summary, uint64_t bytes)
{
    return (struct finding){"kv-budget-refused", summary, NULL,
                            STANDING_RESERVE,    bytes,   .is_own_need = true};
}

/* For an engine that starts with any cache at all. */
static void offer_larger_budget(struct finding *finding, const struct account *account,
                                uint64_t missing_bytes)
{
    const struct evidence *evidence = account->evidence;
    const uint64_t *peaks = evidence->gpu->stages.startup_peak_bytes;
    double vision_bytes = (double)peaks[PHASE_VISION_ACTIVATIONS],
           llm_bytes = (double)peaks[PHASE_LLM_ACTIVATIONS];
    double missing = (double)missing_bytes;
    double budget_bytes = budget_fraction(evidence) * budget_fraction_base_bytes(evidence);
    offer_remedy(
        finding, account, GROW_BUDGET, missing,
        estimated(CHANGE_SCALE_BUDGET,
                  budget_bytes > 0 ? 1 + verify_rounded(missing / budget_bytes + 0.01) : 0));

    if (vision_bytes - missing > llm_bytes)
        offer_remedy(finding, account, SMALLER_IMAGES, 1 - missing / vision_bytes,
                     estimated(CHANGE_SCALE_INPUT, verify_rounded(1 - missing / vision_bytes)));
    else if (llm_bytes - missing > vision_bytes)
        offer_remedy(finding, account, SMALLER_BATCH, 1 - missing / llm_bytes,
                     estimated(CHANGE_SCALE_BATCH, verify_rounded(1 - missing / llm_bytes)));
    double gpus = (double)more_gpus_to_spread(evidence);
    if (gpus > 0)
        offer_remedy(finding, account, USE_GPUS, gpus,
                     estimated(CHANGE_MORE_GPUS, gpus / (double)more_gpus_busy(evidence)));
    if (!finding->fixes.count)
        offer_remedy(finding, account, OFFLOAD_WEIGHTS, missing,
                     estimated(CHANGE_OFFLOAD_WEIGHTS, 0));
}

static void offer_fixes(struct finding *finding, const struct account *account,
                        uint64_t missing_bytes)
{
    const struct evidence *evidence = account->evidence;
    if (replan_applies(evidence))
        replan_offer(finding, account);
    else
        offer_larger_budget(finding, account, missing_bytes);
    if (!finding->fixes.count)
        FIX(*finding, estimated(CHANGE_OTHER, 0), "Find %s more%s", BYTES(missing_bytes),
            replan_applies(evidence) ? ", with a smaller model or more GPUs. No setting leaves a "
                                       "context that is long enough to use."
                                     : ": raise the engine's memory fraction, or lower the context "
                                       "length, the batch or the image limits.");
    if (evidence->fraction_flag)
        FUTILE(*finding, "a lower %s. That cures an out-of-memory error, and makes this worse.",
               evidence->fraction_flag);
}

static void describe_shares(struct finding *finding, const struct account *account)
{
    static const char *const titles[] = {[PEAK_TOWER] = "its encoders' largest input",
                                         [PEAK_BATCH] = "its largest batch",
                                         [PEAK_SAMPLER] = "sampling for all its sequences at once",
                                         [PEAK_WARM_UP] = "its warm-up"};
    const struct evidence *evidence = account->evidence;
    struct start_up start_up = start_up_of(evidence, &account->forecast);
    enum peak_part highest = PEAK_BATCH;
    for (enum peak_part part = 0; part < PEAK_PART_COUNT; part++)
        if (start_up.seen_peak_bytes[part] > start_up.seen_peak_bytes[highest])
            highest = part;
    EVIDENCE(*finding, "The weights take %s%s.", BYTES((uint64_t)start_up.weights_bytes),
             start_up.seen_peak_bytes[highest] < MIB
                 ? ""
                 : format(", and %s needs %s to work in", titles[highest],
                          BYTES(start_up.seen_peak_bytes[highest])));
    if (start_up.now.cache_bytes > 0 ||
        launch_config_obstacle(evidence->setup, ROLE_MEMORY_FRACTION))
        return;
    struct plan highest_plan = start_up.now;
    highest_plan.fraction = start_up_highest_fraction(&start_up, &highest_plan);
    if (start_up_context_tokens(&start_up, &highest_plan) < budget_context_tokens(evidence))
        FUTILE(*finding, "a higher %s alone. The GPU has too little to give.",
               evidence->fraction_flag);
}

/* The engine was seen to refuse, and these are its own figures. */
static struct finding find_short_cache(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct observed *observed = &evidence->setup->observed;
    uint64_t request_bytes = observed_count(observed, FACT_REQUEST_CACHE_BYTES),
             available_bytes = observed_count(observed, FACT_AVAILABLE_BYTES);
    struct finding finding = refusal(
        available_bytes
            ? "The KV cache would not hold one request of the longest context, so the engine would "
              "not start."
            : "The weights and the profile run leave nothing of the budget for the KV cache.",
        larger(request_bytes, account->deficit.likely_bytes));
    if (request_bytes)
        EVIDENCE(finding, "One request of %llu tokens needs %s of it, and the engine had %s.",
                 (unsigned long long)budget_context_tokens(evidence),
                 BYTES_BESIDE(request_bytes, available_bytes),
                 available_bytes ? BYTES_BESIDE(available_bytes, request_bytes) : "none");
    if (observed_count(observed, FACT_FITTING_TOKENS))
        EVIDENCE(finding, "By its own estimate, that holds %llu tokens.",
                 (unsigned long long)observed_count(observed, FACT_FITTING_TOKENS));
    if (start_up_applies(evidence))
        describe_shares(&finding, account);
    offer_fixes(&finding, account,
                larger(account->deficit.likely_bytes, evidence->gpu->total_bytes / 50));
    return finding;
}

static struct finding find_few_states(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    struct finding finding = refusal("The model keeps a state for each sequence, and the cache has "
                                     "fewer blocks than there are sequences.",
                                     0);
    uint64_t blocks = observed_count(&evidence->setup->observed, FACT_STATE_BLOCKS);
    if (blocks)
        EVIDENCE(finding, "It has %llu blocks, and %s is %.0f.", (unsigned long long)blocks,
                 launch_config_name(evidence->setup, ROLE_SEQUENCES),
                 launch_config_number(evidence->setup, ROLE_SEQUENCES));
    offer_fixes(&finding, account, evidence->gpu->total_bytes / 50);
    return finding;
}

/* A fraction of the total must all be free before anything loads, and the context counts. */
static struct finding find_impossible_fraction(const struct evidence *evidence)
{
    double fraction = budget_fraction(evidence), total_bytes = (double)evidence->gpu->total_bytes;
    uint64_t free_bytes = evidence->gpu->free_bytes,
             wanted_bytes = (uint64_t)(fraction * total_bytes);
    /* A cache that grows takes what there is, unless it is given a fraction. */
    bool adapts = evidence->setup->observed.facts[FACT_CACHE_GROWS] > 0 &&
                  !launch_config_requested(evidence->setup, ROLE_MEMORY_FRACTION);
    if (evidence->engine->fraction_base != OF_TOTAL || adapts ||
        wanted_bytes <= evidence_capacity_bytes(evidence))
        return NO_FINDING;
    struct finding finding =
        refusal("The budget is larger than what is free before the model loads.",
                wanted_bytes - free_bytes);
    EVIDENCE(finding, "%s %g asks for %s, and %s was free.", evidence->fraction_flag, fraction,
             BYTES_BESIDE(wanted_bytes, free_bytes), BYTES_BESIDE(free_bytes, wanted_bytes));
    offer_fraction(&finding, evidence, (double)free_bytes / total_bytes - 0.05,
                   "leaves room for the CUDA context, and some to work in");
    return finding;
}

/* The fraction in force is unknown, but the place where the engine gave up says that it was low. */
static struct finding find_unseen_fraction(const struct evidence *evidence)
{
    const struct gpu_summary *asked = &evidence->summary->gpus.items[evidence->gpu->gpu->index];
    uint64_t weights_bytes = usage_weights(&evidence->gpu->usage);
    double base_bytes = budget_fraction_base_bytes(evidence),
           least = (double)evidence->gpu->usage.held_bytes / base_bytes;
    if (budget_fraction(evidence) > 0 || !evidence->engine->lists[LIST_SIZING_FUNCTIONS] ||
        least < 0.4 || least > 0.85 ||
        !stack_mentions(asked->query_process, asked->query_stack,
                        evidence->engine->lists[LIST_SIZING_FUNCTIONS], 8))
        return NO_FINDING;
    struct finding finding = refusal(
        "The weights leave nothing of the engine's own budget for the KV cache.", weights_bytes);
    EVIDENCE(finding, "They take %s, which is %.0f%% of what was free. No %s was seen.",
             BYTES(weights_bytes), 100 * least, evidence->fraction_flag);
    EVIDENCE(finding, "The engine asked how much was free, made no cache, and ended.");
    double fraction = (least + 1) / 2;
    offer_fraction(&finding, evidence, fraction,
                   format("gives the cache half of the rest, about %s",
                          BYTES((uint64_t)((fraction - least) * base_bytes))));
    return finding;
}

static struct finding find_spent_budget(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t weights_bytes = usage_weights(&gpu->usage), used_bytes = usage_in_use(&gpu->usage);
    FOR_EACH (growth, gpu->stages.all)
        if (growth->stage != STAGE_LOAD)
            keep_larger(&used_bytes, growth->peak_bytes);

    /* With no fraction known, the budget is taken to be the usual nine tenths. */
    double fraction =
        evidence->engine->fraction_base == OF_FREE_AFTER_WEIGHTS ? 0 : budget_fraction(evidence);
    uint64_t budget_bytes =
        smaller((uint64_t)(fraction > 0 ? fraction * budget_fraction_base_bytes(evidence)
                                        : 0.9 * (double)gpu->total_bytes),
                evidence_capacity_bytes(evidence));
    uint64_t left_bytes = less_by(budget_bytes, used_bytes);
    uint64_t request_bytes = evidence->context_flag
                                 ? budget_request_bytes(evidence, budget_context_tokens(evidence))
                                 : 0;
    bool has_profiled = used_bytes > weights_bytes + gpu->total_bytes / 100;
    if (left_bytes >
            (request_bytes ? request_bytes + gpu->total_bytes / 40 : gpu->total_bytes / 12) ||
        (!has_profiled && !evidence->fraction_flag))
        return NO_FINDING;

    struct finding finding =
        refusal("The weights and the profile run leave too little of the budget for the KV cache.",
                used_bytes);
    EVIDENCE(finding, "The weights take %s, and the peak of start-up %s more.",
             BYTES(weights_bytes), BYTES(used_bytes - weights_bytes));
    EVIDENCE(finding, "%s %s, which leaves %s.",
             fraction > 0 ? format("%s %g makes the budget", evidence->fraction_flag, fraction)
                          : "At the usual 90% of the GPU the budget would be",
             BYTES(budget_bytes), left_bytes ? BYTES(left_bytes) : "nothing");
    if (request_bytes && budget_knows_request(evidence))
        EVIDENCE(finding, "One request of %llu tokens needs %s of KV cache.",
                 (unsigned long long)budget_context_tokens(evidence), BYTES(request_bytes));
    if (left_bytes > request_bytes)
        EVIDENCE(finding, "The engine also takes its kernels, its cached blocks and a reserve out "
                          "of the budget.");
    EVIDENCE(finding, "The engine asked how much was free, made no cache, and ended.");
    offer_fixes(
        &finding, account,
        less_by(used_bytes + larger(request_bytes, gpu->total_bytes / 50) + gpu->total_bytes / 50,
                budget_bytes));
    return finding;
}

struct finding find_kv_budget_refused(const struct account *account)
{
    enum refusal refusal = account->evidence->setup->observed.refusal;
    if (refusal == REFUSAL_STATE_BLOCKS)
        return find_few_states(account);
    if (refusal == REFUSAL_CONTEXT || refusal == REFUSAL_NO_CACHE)
        return find_short_cache(account);
    if (!usage_weights(&account->evidence->gpu->usage))
        return find_impossible_fraction(account->evidence);
    if (account_is_full_of_weights(account)) /* no budget would do */
        return NO_FINDING;
    struct finding unseen = find_unseen_fraction(account->evidence);
    return unseen.id ? unseen : find_spent_budget(account);
}
