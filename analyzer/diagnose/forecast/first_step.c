/* Takes their sizes from the weights. */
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

/* In the first step, the gradients show whether the weights themselves are trained. */
void first_step_complete(const struct evidence *evidence, struct forecast *forecast)
{
    const uint64_t *held = evidence->gpu->usage.phase_bytes;
    enum need_kind failed_kind = forecast_failed(forecast)->kind;
    uint64_t kept_bytes = 0, settled_count = 0, weights_bytes = loading_trained_bytes(evidence);
    FOR_EACH (kept, evidence->work->kept)
        kept_bytes += kept->label.phase == PHASE_GRADIENTS ? kept->bytes : 0;
    FOR_EACH (need, forecast->needs) /* the latest few may only be passing through */
        if (need->kind == NEED_GRADIENT && need + 4 < forecast_failed(forecast))
            settled_count += need->bytes > weights_bytes / 20 ? 2 : 1;
    bool is_whole =
        failed_kind == NEED_GRADIENT || settled_count >= 2 || kept_bytes > weights_bytes / 2;
    if (failed_kind != NEED_OPTIMIZER &&
        (!is_whole || (held[PHASE_OPTIMIZER_STATE] && !has_step_failed(evidence)) ||
         evidence->work->rounds.count > MAX_ACCUMULATION))
        return;
    uint64_t trained_bytes = failed_kind == NEED_OPTIMIZER ? held[PHASE_GRADIENTS] : weights_bytes;
    uint64_t gradient_bytes = kept_bytes + future_live_bytes(forecast, NEED_GRADIENT);
    if (failed_kind != NEED_OPTIMIZER) {
        FOR_EACH (need, forecast->needs)
            if (need->death == USE_IS_LIVE && need_follows_input(need))
                need->death = (uint32_t)forecast->needs.count;
        future_add(forecast, less_by(trained_bytes, gradient_bytes), NEED_GRADIENT);
    }
    /* Adam has two moments, and by default works on a third copy. */
    const char *name = catalog_string(evidence_catalog(evidence), evidence->work->optimizer);
    uint64_t copies = text_matches("*SGD*|*8bit*|Lion*|Adafactor", name) ? 1 : 3;
    future_add(
        forecast,
        less_by(copies * trained_bytes, evidence_need_bytes(evidence, PHASE_OPTIMIZER_STATE)),
        NEED_OPTIMIZER);
}
