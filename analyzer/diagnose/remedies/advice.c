/* Gathers changes, and ends them with what they do. */
#include "analyzer/diagnose/remedies/advice.h"

#include "analyzer/diagnose/budget.h"

bool advice_set(struct advice *advice, enum role role, const char *value)
{
    return engine_spell(advice->evidence->setup, (struct wanted_change){role, value},
                        &advice->changes);
}

bool advice_set_count(struct advice *advice, enum role role, uint64_t count)
{
    return advice_set(advice, role, format("%llu", (unsigned long long)count));
}

bool advice_shrink_cache(struct advice *advice, struct wanted_change change, uint64_t cache_bytes)
{
    const struct evidence *evidence = advice->evidence;
    uint64_t sure_bytes = cache_bytes / 20 * 19, longest = budget_context_tokens(evidence);
    uint64_t tokens =
        evidence->context_flag ? budget_fitting_tokens(evidence, sure_bytes) : longest;
    if ((tokens < longest && tokens < advice->input_tokens + PROMPT_TOKENS) ||
        !advice_set(advice, change.role, change.value))
        return false;
    if (tokens < longest)
        advice_set_count(advice, ROLE_CONTEXT_TOKENS, tokens);
    uint64_t sequences = budget_most_sequences(evidence, sure_bytes);
    if (sequences && evidence->context_flag &&
        launch_config_state(evidence->setup, ROLE_NO_GRAPHS) != SWITCH_ON)
        advice_set_count(advice, ROLE_SEQUENCES, sequences);
    return true;
}

bool advice_end(struct advice *advice, const char *effect)
{
    const struct spelling *changes = &advice->changes;
    advice->fix =
        (struct fix){format("%s%s%s%s%s.", changes->text, *effect == ',' ? "" : " ", effect,
                            changes->note ? "; " : "", changes->note ? changes->note : ""),
                     .args = changes->args, .env = changes->env};
    return true;
}
