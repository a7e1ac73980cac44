/* Joins a remedy's spelling to its change. */
#include "analyzer/diagnose/remedies/offers.h"

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/remedies/remedies.h"

static bool add(struct finding *finding, const struct advice *advice, struct change change)
{
    struct fix *fix = LIST_ADD(finding->fixes);
    *fix = advice->fix;
    fix->change = advice->fix.change.kind == CHANGE_OTHER ? change : advice->fix.change;
    return true;
}

static uint64_t whole_cache_bytes(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    bool is_for_cache = evidence->work && evidence->work->is_setting_aside;
    return evidence_held_cache_bytes(evidence) + (is_for_cache ? account->forecast.peak.bytes : 0);
}

bool offer_remedy(struct finding *finding, const struct account *account, enum remedy remedy,
                  double amount, struct change change)
{
    if (evidence_is_shared(account->evidence) &&
        (remedy == OFFLOAD_WEIGHTS || remedy == VISION_ON_CPU))
        return false;
    const struct forecast *forecast = &account->forecast;
    struct advice advice = {account->evidence, remedy, amount,
                            .is_matrix = forecast->needs.count &&
                                         forecast_failed(forecast)->kind == NEED_MATRIX};
    advice.cache_bytes = (double)whole_cache_bytes(account);
    advice.pass_bytes = forecast->peak.bytes;
    const struct pass_input *input = &account->spike.input;
    advice.input_tokens =
        input->tokens ? input->tokens
                      : input->patches / larger(account->evidence->model->patches_a_token, 1);
    advice.item_pixels = input->kind == INPUT_IMAGE ? input->width * input->height : 0;
    return remedies_give(&advice) && add(finding, &advice, change);
}

bool offer_fraction(struct finding *finding, const struct evidence *evidence, double fraction,
                    const char *effect)
{
    struct advice advice = {.evidence = evidence};
    double now = budget_fraction(evidence);
    return advice_set(&advice, ROLE_MEMORY_FRACTION, format("%.2f", fraction)) &&
           advice_end(&advice, effect) &&
           add(finding, &advice,
               estimated(CHANGE_SCALE_BUDGET, now > 0 ? verify_rounded(fraction / now) : 0));
}

void offer_variable(struct finding *finding, const char *name, const char *value,
                    const char *effect, struct change change)
{
    struct advice advice = {.evidence = NULL};
    spell_variable(name, value, &advice.changes);
    advice_end(&advice, effect);
    add(finding, &advice, change);
}

bool offer_smaller_cache(struct finding *finding, const struct account *account, uint64_t bytes)
{
    const struct evidence *evidence = account->evidence;
    bool is_for_cache = evidence->work && evidence->work->is_setting_aside;
    uint64_t cache_bytes = whole_cache_bytes(account);
    if (bytes >= cache_bytes)
        return false;
    struct change change = {CHANGE_SCALE_CACHE,
                            verify_rounded(1 - (double)bytes / (double)cache_bytes),
                            .is_replayed = account->deficit.likely_bytes && !is_for_cache};
    if (!offer_remedy(finding, account, SHRINK_CACHE, (double)bytes, change)) {
        if (evidence->setup->engine &&
            (bytes > cache_bytes / 10 * 9 ||
             (evidence->fraction_flag && evidence->context_flag && evidence->gpu->is_total_known)))
            return false;
        FIX(*finding, change,
            "Shrink the KV cache by %s, to %.0f%% of its size: lower the engine's memory fraction "
            "or, where the cache follows it, the context length.",
            BYTES(bytes), 100 * change.factor);
    }
    if (evidence->fraction_flag && evidence->context_flag)
        FUTILE(*finding, "a lower %s alone. The KV cache fills its budget either way.",
               evidence->context_flag);
    return true;
}

uint64_t offer_wanted_bytes(const struct account *account)
{
    /* Freeing is cheap beside a second failure, so this counts on none of the stranded cache. */
    const struct forecast *forecast = &account->forecast;
    uint64_t lacking_bytes = less_by(forecast->peak.bytes,
                                     forecast->held_bytes + evidence_free_bytes(account->evidence));
    return larger(verify_missing_bytes(account, (struct edit){0}),
                  lacking_bytes +
                      forecast->peak.bytes / (evidence_has_tensors(account->evidence) ? 4 : 8) +
                      smaller(128 * MIB, account->evidence->gpu->total_bytes / 100));
}
