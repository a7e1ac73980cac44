/* Takes their sizes from what the optimiser was given, or else from the weights. */
#include "analyzer/diagnose/forecast/first_step.h"

#include "analyzer/diagnose/forecast/loading.h"

enum {
    MAX_ACCUMULATION = 256 /* rounds; with no state by then, the optimiser has none */
};

/* Then the state is only in part there. */
static bool has_step_failed(const struct evidence *evidence)
{
    const struct failures *failures = &evidence->summary->failures;
    for (size_t i = 0; i < failures_listed_count(failures); i++)
        if (failures->others[i].label.phase == PHASE_OPTIMIZER_STATE)
            return true;
    return false;
}

/* The gradients show whether the weights themselves are trained. */
static bool seems_all_trained(const struct evidence *evidence, const struct forecast *forecast,
                              uint64_t kept_bytes)
{
    uint64_t settled_count = 0, weights_bytes = loading_trained_bytes(evidence);
    FOR_EACH (need, forecast->needs) /* the latest few may only be passing through */
        if (need->kind == NEED_GRADIENT && need + 4 < forecast_failed(forecast))
            settled_count += need->bytes > weights_bytes / 20 ? 2 : 1;
    return forecast_failed(forecast)->kind == NEED_GRADIENT || settled_count >= 2 ||
           kept_bytes > weights_bytes / 2;
}

/* The counts are of a whole model, of which this GPU may have only a share. */
static uint64_t counted_bytes(const struct evidence *evidence)
{
    const struct work *work = evidence->work;
    uint64_t bytes = larger(work->optimized_bytes,
                            purpose_is_only_evaluated(work) ? 0 : work->module.trained_bytes);
    return loading_held_bytes(evidence) ? smaller(bytes, loading_held_bytes(evidence)) : bytes;
}

static bool is_optimizer(const struct evidence *evidence, const char *patterns)
{
    return text_matches(patterns,
                        catalog_string(evidence_catalog(evidence), evidence->work->optimizer));
}

/* Adam has two moments, and by default works on a third copy. */
static uint64_t state_copies(const struct evidence *evidence)
{
    return is_optimizer(evidence, "*SGD*|*8bit*|Lion*|Adafactor|RMSprop|Adagrad") ? 1 : 3;
}

/* A later stage of training may take in parameters that have no state yet. */
static bool is_state_whole(const struct evidence *evidence, const struct forecast *forecast)
{
    uint64_t held_bytes = evidence->gpu->usage.phase_bytes[PHASE_OPTIMIZER_STATE];
    bool has_grown = !forecast->earlier && state_copies(evidence) > 1 &&
                     held_bytes < smaller(evidence->work->optimized_bytes, counted_bytes(evidence));
    return (held_bytes && !has_step_failed(evidence) && !has_grown) ||
           evidence->work->rounds.count > MAX_ACCUMULATION;
}

void first_step_complete(const struct evidence *evidence, struct forecast *forecast)
{
    const struct work *work = evidence->work;
    bool is_stepping = forecast_failed(forecast)->kind == NEED_OPTIMIZER;
    uint64_t kept_bytes = 0;
    FOR_EACH (kept, work->kept)
        kept_bytes += kept->label.phase == PHASE_GRADIENTS ? kept->bytes : 0;
    uint64_t trained_bytes = evidence->gpu->usage.phase_bytes[PHASE_GRADIENTS];
    if (!is_stepping) {
        trained_bytes = work->optimized_bytes ? counted_bytes(evidence)
                        : seems_all_trained(evidence, forecast, kept_bytes)
                            ? loading_trained_bytes(evidence)
                            : 0;
        if (!trained_bytes || is_state_whole(evidence, forecast))
            return;
        uint64_t gradient_bytes = kept_bytes + future_live_bytes(forecast, NEED_GRADIENT);
        FOR_EACH (need, forecast->needs)
            if (need->death == USE_IS_LIVE && need_follows_input(need))
                need->death = (uint32_t)forecast->needs.count;
        future_add(forecast, less_by(trained_bytes, gradient_bytes), NEED_GRADIENT);
    }
    uint64_t optimized_bytes =
        work->optimized_bytes ? smaller(work->optimized_bytes, trained_bytes) : trained_bytes;
    uint64_t state_bytes = less_by(state_copies(evidence) * optimized_bytes,
                                   evidence_need_bytes(evidence, PHASE_OPTIMIZER_STATE));
    if (!is_stepping && is_optimizer(evidence, "SGD")) /* it has state only with momentum */
        future_add_possible(forecast, state_bytes, NEED_OPTIMIZER);
    else
        future_add(forecast, state_bytes, NEED_OPTIMIZER);
}
