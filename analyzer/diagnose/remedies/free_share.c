/* Divides what the weights leave between the KV cache and the work. */
#include "analyzer/diagnose/remedies/free_share.h"

#include <math.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/remedies/more_gpus.h"
#include "analyzer/diagnose/remedies/verify.h"

#define USUAL_WORK_BYTES (2.5 * (double)GIB) /* a batch of 8,192 tokens, graphs and workspaces */
#define LEAST_LEFT_BYTES (2 * GIB)
#define MOST_WORK_SHARE (2.0 / 3) /* of what is left */
#define UNSPLIT_SHARE 0.05        /* of a model, that every rank holds whole */

bool free_share_is_enough(uint64_t left_bytes)
{
    return left_bytes >= LEAST_LEFT_BYTES;
}

static double wanted_work_bytes(const struct evidence *evidence)
{
    return fmax((double)evidence->gpu->total_bytes / 10, USUAL_WORK_BYTES);
}

/* On this GPU once they have all loaded, or 0 if that is unknown. */
static double weights_bytes(const struct evidence *evidence)
{
    double held_bytes = (double)usage_weights(&evidence->gpu->usage);
    if (!evidence->failure || !evidence->work->is_loading)
        return held_bytes;
    double whole_bytes = (double)more_gpus_model_bytes(evidence);
    double offloaded_bytes = launch_config_number(evidence->setup, ROLE_OFFLOAD_GIB) * (double)GIB;
    return whole_bytes > 0
               ? fmax(whole_bytes / (double)more_gpus_busy(evidence) - offloaded_bytes, held_bytes)
               : 0;
}

struct division {
    double fraction, cache_bytes;
    bool is_needed; /* the fraction in force would not do, or is unknown */
};

static struct division divide(const struct evidence *evidence, double left_bytes)
{
    double work_bytes = fmin(wanted_work_bytes(evidence), left_bytes * MOST_WORK_SHARE);
    double base_bytes = evidence->engine->fraction_base == OF_FREE_AFTER_WEIGHTS
                            ? left_bytes
                            : (double)evidence_capacity_bytes(evidence);
    double now = budget_fraction(evidence);
    now = now > 0 ? now : launch_config_default(evidence->setup, ROLE_MEMORY_FRACTION);
    double now_work_bytes = (1 - now) * base_bytes;
    double fraction = round(100 * (1 - work_bytes / base_bytes)) / 100;
    return (struct division){fraction, left_bytes - (1 - fraction) * base_bytes,
                             now_work_bytes < work_bytes ||
                                 left_bytes - now_work_bytes < (left_bytes - work_bytes) / 2};
}

static bool set_fraction(struct advice *advice, struct division division)
{
    return advice_set(advice, ROLE_MEMORY_FRACTION, format("%.2f", division.fraction));
}

/* Ends a fix after which the weights will take this much of each GPU. */
static bool end_with_fraction(struct advice *advice, double bytes, const char *effect)
{
    double left_bytes = (double)evidence_capacity_bytes(advice->evidence) - bytes;
    if (left_bytes < (double)LEAST_LEFT_BYTES / 2)
        return false;
    struct division division = divide(advice->evidence, left_bytes);
    if (!division.is_needed || !set_fraction(advice, division))
        return advice_end(advice, effect);
    return ADVISE(advice, "%s; the fraction leaves room for both the work and %s of KV cache",
                  effect, BYTES((uint64_t)division.cache_bytes));
}

static bool give_fraction(struct advice *advice, double bytes)
{
    const struct evidence *evidence = advice->evidence;
    uint64_t left_bytes = less_by(evidence_capacity_bytes(evidence), (uint64_t)bytes);
    if (!free_share_is_enough(left_bytes))
        return false;
    double now = budget_fraction(evidence);
    struct division division = divide(evidence, (double)left_bytes);
    if (now <= 0 || division.fraction <= now || !set_fraction(advice, division))
        return false;
    ADVISE(advice, "(now %g) gives the KV cache about %s, and leaves less to other programs", now,
           BYTES((uint64_t)division.cache_bytes));
    advice->fix.change = estimated(CHANGE_SCALE_BUDGET, verify_rounded(division.fraction / now));
    return true;
}

static bool give_offload(struct advice *advice, double bytes)
{
    const struct evidence *evidence = advice->evidence;
    double room_bytes =
        (double)evidence_capacity_bytes(evidence) - wanted_work_bytes(evidence) / MOST_WORK_SHARE;
    double gib = fmax(ceil((bytes - room_bytes) / (double)GIB), 1);
    return room_bytes > 0 && advice_offload(advice, gib) &&
           end_with_fraction(advice, bytes - gib * (double)GIB, ADVICE_OFFLOAD_EFFECT);
}

static bool give_gpus(struct advice *advice, double bytes)
{
    double busy = (double)more_gpus_busy(advice->evidence);
    double times = advice->remedy == USE_GPUS ? advice->amount / busy : advice->amount;
    const char *effect = advice_spread(advice);
    return effect &&
           end_with_fraction(advice, bytes * (UNSPLIT_SHARE + (1 - UNSPLIT_SHARE) / times), effect);
}

bool free_share_decides(struct advice *advice, bool *is_given)
{
    const struct evidence *evidence = advice->evidence;
    if (!evidence->fraction_flag || evidence->engine->fraction_base == OF_TOTAL)
        return false;
    double bytes = weights_bytes(evidence);
    if (bytes <= 0)
        return false;
    if (advice->remedy == GROW_BUDGET)
        *is_given = give_fraction(advice, bytes);
    else if (advice->remedy == OFFLOAD_WEIGHTS)
        *is_given = give_offload(advice, bytes);
    else if (advice->remedy == USE_GPUS || advice->remedy == SPREAD_LAYERS)
        *is_given = give_gpus(advice, bytes);
    else
        return false;
    return true;
}
