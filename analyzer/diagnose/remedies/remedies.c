/* Each remedy tries the roles that can serve it, of which an engine has at most a few. */
#include "analyzer/diagnose/remedies/remedies.h"

#include <math.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/forecast/needs.h"
#include "analyzer/diagnose/remedies/free_share.h"
#include "analyzer/diagnose/remedies/planned.h"

enum {
    CONTEXT_STEP = 256,
    LEAST_PIXELS = 256 * 256,
    MOST_CHANNEL_BYTES = 48, /* that a prefill holds for each token and hidden channel */
    PATCHES_A_TOKEN = 4,     /* in the usual encoders */
};

/* A pool of scratch memory grows by about half of what a compute buffer does. */
#define WITH_SCRATCH 1.5

static double number(const struct advice *advice, enum role role)
{
    return launch_config_number(advice->evidence->setup, role);
}

static double hundredths_below(double fraction)
{
    return (double)(int)(fraction * 100 + 1e-6) / 100;
}

static const char *fraction_now(const struct evidence *evidence, double used)
{
    double given = budget_fraction(evidence);
    return given <= 0     ? format("about %.2f is in use", used)
           : given > used ? format("now %g, of which about %.2f is in use", given, used)
                          : format("now %g", given);
}

/* The cache has a size of its own, in bytes or in blocks. */
static bool lower_cache_size(struct advice *advice, enum role role)
{
    double count = number(advice, role), bytes = count;
    if (role == ROLE_CACHE_BLOCKS)
        bytes = advice->cache_bytes;
    if (count < 1 || bytes <= advice->amount)
        return false;
    double share = 1 - advice->amount / bytes;
    struct wanted_change change = {role, format("%.0f", advice_rounded(count * share))};
    return advice_shrink_cache(advice, change, (uint64_t)(bytes * share)) &&
           ADVISE(advice, "frees %s; the KV cache shrinks by %.0f%%",
                  BYTES((uint64_t)advice->amount), 100 * (1 - share));
}

/* An engine may stop short of the fraction that it was given, so the figures have the last word. */
static bool lower_fraction(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double requested = budget_fraction(evidence), inferred = budget_inferred_fraction(evidence);
    double now =
        requested > 0 && (inferred <= 0 || requested < inferred + 0.02) ? requested : inferred;
    double base_bytes = budget_fraction_base_bytes(evidence),
           cache_bytes = (double)evidence_cache_bytes(evidence);
    if (now <= 0 || advice->amount >= cache_bytes)
        return false;
    double lower = hundredths_below(now - advice->amount / base_bytes),
           freed_bytes = (now - lower) * base_bytes;
    if (lower < 0.01 || freed_bytes > 0.97 * cache_bytes ||
        !advice_shrink_cache(advice,
                             (struct wanted_change){ROLE_MEMORY_FRACTION, format("%.2f", lower)},
                             (uint64_t)(cache_bytes - freed_bytes)))
        return false;
    return ADVISE(advice, "(%s) frees %s; the KV cache shrinks by %.0f%%",
                  fraction_now(evidence, now), BYTES((uint64_t)freed_bytes),
                  100 * freed_bytes / cache_bytes);
}

/* With no fraction, the cache follows the context. */
static bool shorten_context(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double cache_bytes = (double)evidence_cache_bytes(evidence),
           tokens = number(advice, ROLE_CONTEXT_TOKENS);
    if (tokens < 1 && evidence->context_flag && evidence->model->kv_token_bytes &&
        evidence->gpu_count == 1 && !launch_config_requested(evidence->setup, ROLE_NARROW_KEYS))
        tokens = cache_bytes / (double)evidence->model->kv_token_bytes;
    double fitting = tokens * (1 - advice->amount / cache_bytes);
    if (!(fitting >= 2 * CONTEXT_STEP))
        return false;
    uint64_t shorter = (uint64_t)fitting / CONTEXT_STEP * CONTEXT_STEP;
    return advice_set_count(advice, ROLE_CONTEXT_TOKENS, shorter) &&
           ADVISE(advice, "(now %.0f) frees %s; prompts must be shorter", tokens,
                  BYTES((uint64_t)(cache_bytes * (1 - (double)shorter / tokens))));
}

/* The amount counts from the whole fraction that was asked for. */
static bool raise_fraction(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double now = budget_fraction(evidence), base_bytes = budget_fraction_base_bytes(evidence);
    double higher = hundredths_below(now + advice->amount / base_bytes) + 0.01;
    double ceiling = (double)evidence_capacity_bytes(evidence) / base_bytes - 0.03;
    if (now <= 0 || higher > ceiling)
        return false;
    higher = higher < 0.9 && ceiling >= 0.9 && !evidence->gpu->others_bytes ? 0.9 : higher;
    return advice_set(advice, ROLE_MEMORY_FRACTION, format("%.2f", higher)) &&
           ADVISE(advice,
                  "(now %g) adds %s to the budget, and leaves that much less to other programs",
                  now, BYTES((uint64_t)((higher - now) * base_bytes)));
}

/* With no value asked for, the default may depend on the GPU; `usual` is the lowest that any has.
 * The amount is a share of what the pass had, which `seen` gives if it is known. */
static bool scale_count(struct advice *advice, enum role role, double usual, double seen,
                        const char *cost)
{
    const struct engine_setting *setting = launch_config_setting(advice->evidence->setup, role);
    double now = number(advice, role);
    usual = setting && setting->least_default ? (double)setting->least_default : usual;
    double limit = now > 0 ? now : usual;
    uint64_t step = role == ROLE_BATCH_TOKENS ? CONTEXT_STEP : 1;
    uint64_t count = (uint64_t)((seen > 0 ? fmin(seen, limit) : limit) * advice->amount);
    count = count / step * step;
    return count && advice_set_count(advice, role, count) &&
           ADVISE(advice, "%s%s", now > 0 ? format("(now %.0f) ", now) : "", cost);
}

/* A pass may be far below the engine's limit. Where its size is unseen, this errs low. */
static double prefill_tokens(const struct advice *advice)
{
    double width = (double)advice->evidence->model->width;
    return advice->input_tokens ? (double)advice->input_tokens
           : width > 0          ? (double)advice->pass_bytes / (width * MOST_CHANNEL_BYTES)
                                : 0;
}

static bool offload_gib(struct advice *advice)
{
    return advice_offload(advice, advice->amount / (double)GIB + 1) &&
           advice_end(advice, ADVICE_OFFLOAD_EFFECT);
}

static bool cap_weights(struct advice *advice)
{
    uint64_t gib = evidence_capacity_bytes(advice->evidence) / 10 * 8 / GIB;
    return gib && advice_set_count(advice, ROLE_GPU_WEIGHTS_GIB, gib) &&
           ADVISE(advice, "keeps the other layers on the CPU, which is much slower");
}

/* If the input's size is unknown, only a call, which the user writes, can leave the value open. */
static bool limit_pixels(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double now = number(advice, ROLE_MAX_PIXELS), pixels = (double)advice->item_pixels;
    uint64_t limit =
        (uint64_t)advice_rounded((now > 0 && now < pixels ? now : pixels) * advice->amount);
    if (limit >= LEAST_PIXELS && advice_set_count(advice, ROLE_MAX_PIXELS, limit))
        return ADVISE(advice, "scales larger images down to %.2g megapixels; this one had %.2g",
                      (double)limit / 1e6, pixels / 1e6);
    const struct engine_setting *setting = launch_config_setting(evidence->setup, ROLE_MAX_PIXELS);
    return setting && setting->call && advice_set(advice, ROLE_MAX_PIXELS, "N") &&
           ADVISE(advice,
                  ", a resize or fewer images: about %.0f%% of this input's pixels would fit",
                  100 * advice->amount);
}

/* The buffer is mostly the attention matrix, or else it grows in step with the warm-up's. */
static bool limit_image_tokens(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double warm_up_tokens = (double)evidence->engine->warm_up_image_tokens;
    double warm_up_bytes =
        (double)evidence->gpu->stages.startup_peak_bytes[PHASE_VISION_ACTIVATIONS];
    double limit = number(advice, ROLE_IMAGE_TOKENS), tokens = limit;
    if (!evidence->failure || evidence->failure->label.stage == STAGE_LOAD)
        return false;
    if (advice->is_matrix)
        tokens = (double)needs_matrix_rows(evidence) / PATCHES_A_TOKEN;
    else if (warm_up_bytes > 0 && warm_up_tokens > 0 && (limit < 1 || limit > warm_up_tokens))
        tokens = warm_up_tokens * (double)evidence->failure->bytes / warm_up_bytes;
    tokens = limit >= 1 && limit < tokens ? limit : tokens;
    double fitting = tokens * (advice->amount / (advice->is_matrix ? 1 : WITH_SCRATCH));
    return fitting >= 64 &&
           advice_set_count(advice, ROLE_IMAGE_TOKENS, (uint64_t)fitting / 16 * 16) &&
           ADVISE(advice, "scales larger images down; this one had about %.0f tokens", tokens);
}

static bool encode_fewer(struct advice *advice)
{
    double images = number(advice, ROLE_IMAGE_BATCH);
    return images * advice->amount >= 1 &&
           advice_set_count(advice, ROLE_IMAGE_BATCH, (uint64_t)(images * advice->amount)) &&
           ADVISE(advice, "(now %.0f) encodes fewer images at once", images);
}

static bool turn_on(struct advice *advice, enum role role, const char *effect)
{
    return advice_set(advice, role, NULL) && advice_end(advice, effect);
}

static bool spread(struct advice *advice)
{
    const char *effect = advice_spread(advice);
    return effect && advice_end(advice, effect);
}

bool remedies_give(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    bool is_given;
    if (planned_decides(advice, &is_given) || free_share_decides(advice, &is_given))
        return is_given;
    switch (advice->remedy) {
    case SHRINK_CACHE:
        return lower_cache_size(advice, ROLE_CACHE_BLOCKS) ||
               lower_cache_size(advice, ROLE_CACHE_BYTES) ||
               (evidence->fraction_flag ? lower_fraction(advice) : shorten_context(advice));
    case GROW_BUDGET:
        return raise_fraction(advice);
    case SMALLER_IMAGES:
        return limit_pixels(advice) || limit_image_tokens(advice) || encode_fewer(advice);
    case SMALLER_BATCH:
        return scale_count(advice, ROLE_BATCH_TOKENS, 2048, prefill_tokens(advice),
                           "prefills in smaller pieces; long prompts take longer");
    case FEWER_SEQUENCES:
        return scale_count(advice, ROLE_SEQUENCES, 256, 0, "runs fewer requests at once");
    case USE_GPUS:
    case SPREAD_LAYERS:
        return spread(advice);
    case OFFLOAD_WEIGHTS:
        return offload_gib(advice) || cap_weights(advice);
    case VISION_ON_CPU:
        return turn_on(advice, ROLE_VISION_ON_CPU,
                       "keeps the vision model on the CPU; images take longer");
    case NARROW_CACHE:
    case EVEN_SPLIT:
        return false; /* only planned */
    case NO_GRAPHS:
        return turn_on(advice, ROLE_NO_GRAPHS, "captures no graphs; decoding is slower");
    case FLASH_ATTENTION:
        return launch_config_state(evidence->setup, ROLE_FLASH_ATTENTION) != SWITCH_ON &&
               turn_on(advice, ROLE_FLASH_ATTENTION, "never builds the matrix");
    case HALF_WIDTH:
        return advice_set(advice, ROLE_DTYPE, "bfloat16") && ADVISE(advice, "halves the weights");
    case LAST_LOGITS:
        return turn_on(advice, ROLE_LAST_LOGITS, "computes only the last position");
    case PREPROCESS_ON_CPU:
        return turn_on(advice, ROLE_PREPROCESS_ON_CPU,
                       "prepares images on the CPU, which is slower");
    case LESS_PINNED:
        return turn_on(advice, ROLE_NO_PINNED_MEMORY,
                       "uses ordinary host memory; copies are slower");
    }
    return false;
}
