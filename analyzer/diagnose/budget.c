/* Does an engine's sums again. */
#include "analyzer/diagnose/budget.h"

#include <math.h>

enum {
    CONTEXT_STEP = 256,
    MAX_RANKS = 1024,
    /* Of a recurrent model, where the engine has not said. */
    STATE_BYTES = 256 * MIB,
    STATE_BLOCK_TOKENS = 800,
    MOST_USUAL_SEQUENCES = 1024,
};

double budget_fraction(const struct evidence *evidence)
{
    double fraction = launch_config_number(evidence->setup, ROLE_MEMORY_FRACTION);
    return fraction <= 1 ? fraction : 0;
}

double budget_fraction_base_bytes(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    switch (evidence->engine->fraction_base) {
    case OF_FREE_BEFORE_WEIGHTS:
        return (double)less_by(gpu->total_bytes, gpu->first_beyond_bytes);
    case OF_FREE_AFTER_WEIGHTS:
        return (double)(gpu->stages.sizing_free_bytes ? gpu->stages.sizing_free_bytes
                                                      : evidence_headroom_bytes(evidence) +
                                                            evidence_held_cache_bytes(evidence));
    default:
        return (double)gpu->total_bytes;
    }
}

double budget_inferred_fraction(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t cache_bytes = evidence_held_cache_bytes(evidence),
             before_bytes = usage_weights(&gpu->usage);
    double base_bytes = budget_fraction_base_bytes(evidence);
    if (!evidence->fraction_flag || !cache_bytes || evidence_phase(evidence) == PHASE_KV_CACHE ||
        base_bytes < 1)
        return 0;
    FOR_EACH (growth, gpu->stages.all)
        if (growth->stage == STAGE_PROFILE && evidence->engine->fraction_base == OF_TOTAL)
            keep_larger(&before_bytes,
                        less_by(growth->peak_bytes, growth->peak_phase_bytes[PHASE_KV_CACHE]));
    double fraction =
        (double)(cache_bytes +
                 (evidence->engine->fraction_base == OF_FREE_AFTER_WEIGHTS ? 0 : before_bytes)) /
        base_bytes;
    return fraction < 1 ? fraction : 1;
}

uint64_t budget_ranks(const struct evidence *evidence, enum role role)
{
    static const enum role roles[] = {ROLE_TENSOR_PARALLEL, ROLE_PIPELINE_PARALLEL,
                                      ROLE_DATA_PARALLEL};
    for (size_t i = 0; i < COUNT(roles); i++)
        if (launch_config_number(evidence->setup, roles[i]) >= 1)
            return smaller(larger((uint64_t)launch_config_number(evidence->setup, role), 1),
                           MAX_RANKS);
    return 0;
}

/* By the model's shape. Every layer with a window counts as if it had none. */
static double token_bytes(const struct evidence *evidence)
{
    const char *type = launch_config_value(evidence->setup, ROLE_CACHE_TYPE);
    uint64_t ranks = budget_ranks(evidence, ROLE_TENSOR_PARALLEL);
    uint64_t shares =
        larger(1, smaller(ranks ? ranks : evidence->gpu_count, evidence->model->kv_heads)) *
        larger(1, budget_ranks(evidence, ROLE_PIPELINE_PARALLEL));
    return (double)evidence->model->kv_token_bytes / (double)shares /
           (type && text_matches("fp8*", type) ? 2 : 1);
}

/* With windows or states, a short request costs more for each token than a long one. */
uint64_t budget_request_bytes(const struct evidence *evidence, uint64_t tokens)
{
    const double *facts = evidence->setup->observed.facts;
    const struct model *model = evidence->model;
    double longest = (double)budget_context_tokens(evidence),
           whole_bytes = facts[FACT_REQUEST_CACHE_BYTES];
    double fitting = facts[FACT_FITTING_TOKENS], fitting_bytes = facts[FACT_AVAILABLE_BYTES];
    double bytes = token_bytes(evidence) * (double)tokens + (model->has_states ? STATE_BYTES : 0);
    if (whole_bytes > 0 && fitting > 0 && fitting < longest && fitting_bytes < whole_bytes)
        bytes = whole_bytes -
                (whole_bytes - fitting_bytes) * (longest - (double)tokens) / (longest - fitting);
    else if (whole_bytes > 0 && longest > 0)
        bytes = fmax(whole_bytes * (double)tokens / longest,
                     model->has_states || model->has_windows ? fmin(bytes, whole_bytes) : 0);
    return (uint64_t)fmin(fmax(bytes, 0), (double)RECORD_MAX_BYTES);
}

bool budget_knows_request(const struct evidence *evidence)
{
    return evidence->setup->observed.facts[FACT_REQUEST_CACHE_BYTES] > 0 ||
           (evidence->model->kv_token_bytes && !evidence->model->has_states &&
            !evidence->model->has_windows);
}

uint64_t budget_fitting_tokens(const struct evidence *evidence, uint64_t cache_bytes)
{
    uint64_t longest = budget_context_tokens(evidence), fits = 0,
             fails = longest / CONTEXT_STEP + 1;
    if (budget_request_bytes(evidence, longest) <= cache_bytes)
        return longest;
    while (fits + 1 < fails) {
        uint64_t steps = (fits + fails) / 2;
        *(budget_request_bytes(evidence, steps * CONTEXT_STEP) <= cache_bytes ? &fits : &fails) =
            steps;
    }
    return fits * CONTEXT_STEP;
}

uint64_t budget_most_sequences(const struct evidence *evidence, uint64_t cache_bytes)
{
    const double *facts = evidence->setup->observed.facts;
    if (!evidence->model->has_states && facts[FACT_STATE_BLOCKS] <= 0)
        return 0;
    double block_bytes = token_bytes(evidence) * fmax(facts[FACT_BLOCK_TOKENS], STATE_BLOCK_TOKENS);
    if (facts[FACT_CACHE_BLOCKS] > 0 && facts[FACT_CACHE_BYTES] > 0)
        block_bytes = facts[FACT_CACHE_BYTES] / facts[FACT_CACHE_BLOCKS];
    double blocks = 0.9 * (double)cache_bytes / fmax(block_bytes, 1);
    if (facts[FACT_STATE_BLOCKS] > 0 && evidence->setup->observed.refusal == REFUSAL_STATE_BLOCKS)
        blocks = fmin(blocks, facts[FACT_STATE_BLOCKS]);
    double now = launch_config_number(evidence->setup, ROLE_SEQUENCES);
    if (blocks >= (now > 0 ? now : MOST_USUAL_SEQUENCES))
        return 0;
    return blocks >= 16 ? (uint64_t)blocks / 8 * 8 : larger((uint64_t)blocks, 1);
}

uint64_t budget_context_tokens(const struct evidence *evidence)
{
    uint64_t tokens = evidence->context_flag
                          ? (uint64_t)launch_config_number(evidence->setup, ROLE_CONTEXT_TOKENS)
                          : 0;
    return smaller(tokens ? tokens : evidence->model->max_tokens, 1 << 27);
}
