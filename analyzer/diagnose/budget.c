/* Does an engine's sums again. */
#include "analyzer/diagnose/budget.h"

double budget_requested_fraction(const struct evidence *evidence)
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

uint64_t budget_token_bytes(const struct evidence *evidence)
{
    const char *type = launch_config_requested(evidence->setup, ROLE_CACHE_TYPE);
    uint64_t ranks = (uint64_t)launch_config_number(evidence->setup, ROLE_TENSOR_PARALLEL);
    uint64_t shares =
        larger(1, smaller(ranks ? ranks : evidence->gpu_count, evidence->model->kv_heads));
    return evidence->model->kv_token_bytes / shares / (type && text_matches("fp8*", type) ? 2 : 1);
}

uint64_t budget_context_tokens(const struct evidence *evidence)
{
    uint64_t tokens = evidence->context_flag
                          ? (uint64_t)launch_config_number(evidence->setup, ROLE_CONTEXT_TOKENS)
                          : 0;
    return smaller(tokens ? tokens : evidence->model->max_tokens, 1 << 27);
}
