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

bool advice_fit_context(struct advice *advice, uint64_t cache_bytes)
{
    const struct evidence *evidence = advice->evidence;
    uint64_t token_bytes = budget_token_bytes(evidence);
    uint64_t tokens = token_bytes ? cache_bytes / 20 * 19 / token_bytes / 256 * 256 : 0;
    return evidence->context_flag && tokens && tokens < budget_context_tokens(evidence) &&
           advice_set_count(advice, ROLE_CONTEXT_TOKENS, tokens);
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
