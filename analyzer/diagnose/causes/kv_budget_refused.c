/* kv-budget-refused: the weights and the profile run leave too little for the KV cache, and the
 * engine exits. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/remedies/more_gpus.h"

static void advise(struct diagnosis *diagnosis, const struct evidence *evidence,
                   uint64_t missing_bytes, uint64_t left_bytes)
{
    struct finding *finding = &diagnosis->findings.items[diagnosis->findings.count - 1];
    double vision_bytes =
        (double)evidence->gpu->stages.startup_peak_bytes[PHASE_VISION_ACTIVATIONS];
    double llm_bytes = (double)evidence->gpu->stages.startup_peak_bytes[PHASE_LLM_ACTIVATIONS];
    finding_advise(diagnosis, evidence, GROW_BUDGET, (double)missing_bytes);

    struct advice advice = {.evidence = evidence};
    if (advice_fit_context(&advice, less_by(left_bytes, evidence->gpu->total_bytes / 100)) &&
        ADVISE(&advice, "fits in what is left, with 1%% of the GPU and a twentieth to spare"))
        *LIST_ADD(finding->fixes) = advice.fix;

    if (vision_bytes - (double)missing_bytes > llm_bytes)
        finding_advise(diagnosis, evidence, SMALLER_IMAGES,
                       1 - (double)missing_bytes / vision_bytes);
    else if (llm_bytes - (double)missing_bytes > vision_bytes)
        finding_advise(diagnosis, evidence, SMALLER_BATCH, 1 - (double)missing_bytes / llm_bytes);
    if (more_gpus_to_spread(evidence))
        finding_advise(diagnosis, evidence, USE_GPUS, (double)more_gpus_to_spread(evidence));
    if (!finding->fixes.count)
        FIX(finding,
            "Find %s more: raise the engine's memory fraction, or lower the context length, the "
            "batch or the image limits.",
            BYTES(missing_bytes));
}

/* A fraction of the total must all be free before anything loads, and the context counts. */
static void find_impossible_fraction(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    double fraction = evidence_requested_fraction(evidence),
           total_bytes = (double)evidence->gpu->total_bytes;
    uint64_t free_bytes = evidence->gpu->free_bytes,
             wanted_bytes = (uint64_t)(fraction * total_bytes);
    if (evidence->engine->fraction_base != OF_TOTAL ||
        wanted_bytes <= evidence_capacity_bytes(evidence) || diagnosis->findings.count)
        return;
    struct finding *finding =
        finding_add_cause(diagnosis, evidence, "kv-budget-refused",
                          "The budget is larger than what is free before the model loads.");
    EVIDENCE(finding, "%s %g asks for %s, and %s was free.", evidence->fraction_flag, fraction,
             BYTES_BESIDE(wanted_bytes, free_bytes), BYTES_BESIDE(free_bytes, wanted_bytes));
    finding_set_fraction(finding, evidence, (double)free_bytes / total_bytes - 0.05,
                         "leaves room for the context, and some to work in");
}

/* The fraction in force is unknown, but the place where the engine gave up says that it was low. */
static bool find_unseen_fraction(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_summary *asked = &evidence->summary->gpus.items[evidence->gpu->gpu->index];
    uint64_t weights_bytes = usage_weights(&evidence->gpu->usage);
    double least = (double)evidence->gpu->usage.held_bytes / evidence_fraction_base_bytes(evidence);
    if (evidence_requested_fraction(evidence) > 0 ||
        !evidence->engine->lists[LIST_SIZING_FUNCTIONS] || least < 0.4 || least > 0.85 ||
        !stack_mentions(asked->query_process, asked->query_stack,
                        evidence->engine->lists[LIST_SIZING_FUNCTIONS], 8))
        return false;
    struct finding *finding =
        finding_add_cause(diagnosis, evidence, "kv-budget-refused",
                          "The weights leave nothing of the engine's own budget for the KV cache.");
    EVIDENCE(finding, "They take %s, which is %.2f of what was free; no %s was seen.",
             BYTES(weights_bytes), least, evidence->fraction_flag);
    EVIDENCE(finding, "The engine asked how much was free, made no cache, and ended.");
    double fraction = (least + 1) / 2;
    finding_set_fraction(
        finding, evidence, fraction,
        format("gives the cache half of the rest, about %s",
               BYTES((uint64_t)((fraction - least) * evidence_fraction_base_bytes(evidence)))));
    return true;
}

void find_kv_budget_refused(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t weights_bytes = usage_weights(&gpu->usage), used_bytes = usage_in_use(&gpu->usage);
    if (evidence->is_at_sizing && !weights_bytes)
        find_impossible_fraction(diagnosis, evidence);
    if (!evidence->is_at_sizing || !weights_bytes ||
        finding_exists(diagnosis, "host-oom|weights-too-large") ||
        find_unseen_fraction(diagnosis, evidence))
        return;
    FOR_EACH (growth, gpu->stages.all)
        if (growth->stage != STAGE_LOAD)
            keep_larger(&used_bytes, growth->peak_bytes);

    /* With no fraction known, the budget is taken to be the usual nine tenths. */
    double fraction = evidence->engine->fraction_base == OF_FREE_AFTER_WEIGHTS
                          ? 0
                          : evidence_requested_fraction(evidence);
    uint64_t budget_bytes =
        smaller((uint64_t)(fraction > 0 ? fraction * evidence_fraction_base_bytes(evidence)
                                        : 0.9 * (double)gpu->total_bytes),
                evidence_capacity_bytes(evidence));
    uint64_t left_bytes = less_by(budget_bytes, used_bytes);
    uint64_t request_bytes =
        evidence->context_flag ? evidence_token_bytes(evidence) * evidence_context_tokens(evidence)
                               : 0;
    bool has_profiled = used_bytes > weights_bytes + gpu->total_bytes / 100;
    if (left_bytes >
            (request_bytes ? request_bytes + gpu->total_bytes / 40 : gpu->total_bytes / 12) ||
        (!has_profiled && !evidence->fraction_flag))
        return;

    struct finding *finding = finding_add_cause(
        diagnosis, evidence, "kv-budget-refused",
        "The weights and the profile run leave too little of the budget for the KV cache.");
    EVIDENCE(finding, "The weights take %s, and the peak of start-up %s more.",
             BYTES(weights_bytes), BYTES(used_bytes - weights_bytes));
    EVIDENCE(finding, "%s %s, which leaves %s.",
             fraction > 0 ? format("%s %g makes the budget", evidence->fraction_flag, fraction)
                          : "At the usual nine tenths of the GPU the budget would be",
             BYTES(budget_bytes), left_bytes ? BYTES(left_bytes) : "nothing");
    if (request_bytes)
        EVIDENCE(finding, "One request of %llu tokens needs %s of KV cache.",
                 (unsigned long long)evidence_context_tokens(evidence), BYTES(request_bytes));
    if (left_bytes > request_bytes)
        EVIDENCE(finding, "The engine also takes its kernels, its cached blocks and a reserve out "
                          "of the budget.");
    EVIDENCE(finding, "The engine asked how much was free, made no cache, and ended.");
    advise(
        diagnosis, evidence,
        less_by(used_bytes + larger(request_bytes, gpu->total_bytes / 50) + gpu->total_bytes / 50,
                budget_bytes),
        left_bytes);
    if (evidence->fraction_flag)
        FUTILE(finding, "a lower %s. That cures an out-of-memory error, and makes this worse.",
               evidence->fraction_flag);
}
