/* Spells fixes, and works out the values of the flags that most engines have. */
#include "analyzer/diagnose/advice.h"

#include <string.h>

static void say(struct advice *advice, const char *words)
{
    advice->fix.text = advice->fix.text ? format("%s %s", advice->fix.text, words) : words;
}

static const char *in_python(const char *flag, const char *value)
{
    char *name = keep(strdup(flag + strspn(flag, "-")));
    for (char *at = name; (at = strchr(at, '-'));)
        *at = '_';
    bool is_word = value && *value >= 'a' && *value <= 'z';
    return format(is_word ? "%s=\"%s\"" : "%s=%s", name, value ? value : "True");
}

void advice_flag(struct advice *advice, const char *flag, const char *value)
{
    const struct evidence *evidence = advice->evidence;
    if (!evidence->setup->takes_flags && *evidence->summary->replay->processes.items[0].python) {
        say(advice, advice->fix.text ? format("and %s", in_python(flag, value))
                                     : format("In Python, %s", in_python(flag, value)));
        return;
    }
    say(advice, value ? format("%s %s", flag, (const char *)keep(text_shell_quote(value))) : flag);
    if (evidence->setup->takes_flags)
        *LIST_ADD(advice->fix.args) = flag;
    if (evidence->setup->takes_flags && value)
        *LIST_ADD(advice->fix.args) = value;
}

void advice_variable(struct advice *advice, const char *name, const char *value)
{
    *LIST_ADD(advice->fix.env) = format("%s=%s", name, value);
    say(advice, advice->fix.env.items[advice->fix.env.count - 1]);
}

bool advice_end(struct advice *advice, const char *text)
{
    say(advice, format("%s.", text));
    return true;
}

void advice_fit_context(struct advice *advice, uint64_t cache_bytes)
{
    const struct evidence *evidence = advice->evidence;
    uint64_t token_bytes = evidence_token_bytes(evidence);
    uint64_t tokens = token_bytes ? cache_bytes / 20 * 19 / token_bytes / 256 * 256 : 0;
    if (evidence->engine->context_flag && tokens && tokens < evidence_context_tokens(evidence))
        advice_flag(advice, evidence->engine->context_flag,
                    format("%llu", (unsigned long long)tokens));
}

static double hundredths_below(double fraction)
{
    return (double)(int)(fraction * 100 + 1e-6) / 100;
}

static const char *fraction_now(const struct evidence *evidence)
{
    double requested = evidence_requested_fraction(evidence);
    return requested > 0 ? format("now %g", requested)
                         : format("about %.2f is in use", evidence_inferred_fraction(evidence));
}

/* An engine may stop short of the fraction that it was given, so the figures have the last word. */
static bool lower_fraction(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double requested = evidence_requested_fraction(evidence),
           inferred = evidence_inferred_fraction(evidence);
    double now =
        requested > 0 && (inferred <= 0 || requested < inferred + 0.02) ? requested : inferred;
    double base_bytes = evidence_fraction_base_bytes(evidence),
           cache_bytes = (double)evidence_cache_bytes(evidence);
    if (now <= 0 || advice->amount >= cache_bytes)
        return false;
    double lower = hundredths_below(now - advice->amount / base_bytes),
           freed_bytes = (now - lower) * base_bytes;
    if (lower < 0.01 || freed_bytes > 0.97 * cache_bytes)
        return false;
    advice_flag(advice, evidence->engine->fraction_flag, format("%.2f", lower));
    advice_fit_context(advice, (uint64_t)(cache_bytes - freed_bytes));
    return ADVISE(advice, "(%s) frees %s; the KV cache shrinks by %.0f%%", fraction_now(evidence),
                  BYTES((uint64_t)freed_bytes), 100 * freed_bytes / cache_bytes);
}

/* The amount counts from the whole fraction that was asked for. */
static bool raise_fraction(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double now = evidence_requested_fraction(evidence),
           base_bytes = evidence_fraction_base_bytes(evidence);
    double higher = hundredths_below(now + advice->amount / base_bytes) + 0.01;
    double ceiling = (double)evidence_capacity_bytes(evidence) / base_bytes - 0.03;
    if (now <= 0 || higher > ceiling)
        return false;
    higher = higher < 0.9 && ceiling >= 0.9 && !evidence->gpu->others_bytes ? 0.9 : higher;
    advice_flag(advice, evidence->engine->fraction_flag, format("%.2f", higher));
    return ADVISE(advice,
                  "(now %g) adds %s to the budget, and leaves that much less to other programs",
                  now, BYTES((uint64_t)((higher - now) * base_bytes)));
}

/* With no value asked for, the engine's default is unknown; `usual` is the lowest that any has. */
static bool scale_count(struct advice *advice, const char *flag, double usual, uint64_t step,
                        const char *cost)
{
    double now = launch_config_number(advice->evidence->setup, flag);
    uint64_t count = (uint64_t)((now > 0 ? now : usual) * advice->amount) / step * step;
    if (!flag || !count)
        return false;
    advice_flag(advice, flag, format("%llu", (unsigned long long)count));
    return ADVISE(advice, "%s%s", now > 0 ? format("(now %.0f) ", now) : "", cost);
}

static bool offload(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    uint64_t gib =
        (uint64_t)(advice->amount / (double)GIB +
                   launch_config_number(evidence->setup, evidence->engine->offload_flag)) +
        1;
    uint64_t host_bytes = evidence->hosts->all.items[0].memory.available_bytes;
    if (!evidence->engine->offload_flag || gib * GIB * evidence->gpu_count > host_bytes ||
        gib * GIB > evidence->gpu->total_bytes)
        return false;
    advice_flag(advice, evidence->engine->offload_flag, format("%llu", (unsigned long long)gib));
    return ADVISE(advice, "keeps that many GiB of weights on the host; every step is much slower");
}

bool advice_give(struct advice *advice)
{
    const struct engine *engine = advice->evidence->engine;
    if (engine->advise && engine->advise(advice))
        return true;
    switch (advice->remedy) {
    case SHRINK_CACHE:
        return engine->fraction_flag && lower_fraction(advice);
    case GROW_BUDGET:
        return engine->fraction_flag && raise_fraction(advice);
    case SMALLER_BATCH:
        return scale_count(advice, engine->batch_flag, 2048, 256,
                           "prefills in smaller pieces; long prompts take longer");
    case FEWER_SEQUENCES:
        return scale_count(advice, engine->sequences_flag, 256, 1, "runs fewer requests at once");
    case OFFLOAD_WEIGHTS:
        return offload(advice);
    case USE_GPUS:
        if (engine->gpus_flag)
            advice_flag(advice, engine->gpus_flag, format("%.0f", advice->amount));
        return engine->gpus_flag && ADVISE(advice, "spreads the model over that many GPUs");
    case SPREAD_LAYERS:
        if (engine->pipeline_flag)
            advice_flag(advice, engine->pipeline_flag, format("%.0f", advice->amount));
        return engine->pipeline_flag &&
               ADVISE(advice, "spreads the layers; no tensor-parallel size that is large enough "
                              "suits the model's heads and these GPUs");
    case NO_GRAPHS:
        if (engine->eager_flag)
            advice_flag(advice, engine->eager_flag, NULL);
        return engine->eager_flag && ADVISE(advice, "captures no graphs; decoding is slower");
    default:
        return false;
    }
}
