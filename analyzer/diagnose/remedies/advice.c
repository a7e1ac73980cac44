/* Gathers changes, and ends them with what they do. */
#include "analyzer/diagnose/remedies/advice.h"

#include <math.h>

#include "analyzer/diagnose/budget.h"

double advice_rounded(double count)
{
    double step = count >= 1000 ? pow(10, floor(log10(count)) - 2) : 1;
    return floor(count / step) * step;
}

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

bool advice_offload(struct advice *advice, double gib)
{
    const struct evidence *evidence = advice->evidence;
    uint64_t count = (uint64_t)(gib + launch_config_number(evidence->setup, ROLE_OFFLOAD_GIB));
    uint64_t host_bytes = evidence->hosts->all.items[0].memory.available_bytes;
    return count <= host_bytes / GIB / evidence->gpu_count &&
           count <= evidence->gpu->total_bytes / GIB &&
           advice_set_count(advice, ROLE_OFFLOAD_GIB, count);
}

/* The amount is all the GPUs for tensor parallelism, and a factor for a pipeline. */
const char *advice_spread(struct advice *advice)
{
    uint64_t stages = larger(budget_ranks(advice->evidence, ROLE_PIPELINE_PARALLEL), 1),
             replicas = larger(budget_ranks(advice->evidence, ROLE_DATA_PARALLEL), 1),
             amount = (uint64_t)advice->amount;
    if (advice->remedy == USE_GPUS &&
        advice_set_count(advice, ROLE_TENSOR_PARALLEL, amount / (stages * replicas)))
        return format("spreads the model over %.0f GPUs", advice->amount);
    if (advice->remedy == SPREAD_LAYERS &&
        advice_set_count(advice, ROLE_PIPELINE_PARALLEL, amount * stages))
        return "spreads the layers; no tensor-parallel size that is large enough suits the model's "
               "heads and these GPUs";
    return advice_set(advice, ROLE_SPREAD_LAYERS, NULL) ? "spreads the layers over the GPUs" : NULL;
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
