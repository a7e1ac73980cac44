/* Finds the layers by the lines that repeat, whatever their classes are called. */
#include "analyzer/diagnose/forecast/earlier_layer.h"

#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/measure/stack_names.h"

enum {
    LEAST_PERIOD = 4,
    MAX_TURNS = 64,
    MAX_NEEDS = 1 << 20,
};

/* How many allocations ago the previous layer was at this point, or 0; and how many came before. Of
 * the earlier turns of this line, that one has the longest run of the same lines before it. */
static uint32_t find_period(const struct forecast *forecast, uint64_t *layers_done)
{
    const struct need *needs = forecast->needs.items;
    uint32_t failed = forecast->failed, period = 0, longest = 0, tried = 0;
    bool has_left = false;
    for (uint32_t back = 1; back <= failed && tried < MAX_TURNS; back++) {
        has_left |= needs[failed - back].stack != needs[failed].stack;
        uint32_t run = 0;
        while (has_left && back >= LEAST_PERIOD && back + run <= failed &&
               needs[failed - back - run].stack == needs[failed - run].stack)
            run++;
        tried += run > 0;
        if (run > longest) {
            longest = run;
            period = back;
        }
    }
    *layers_done = period ? longest / period + 1 : 0;
    return period;
}

static bool piles_up(const struct need *need)
{
    return need->is_saved || need->kind == NEED_CACHE || need->kind == NEED_CAST;
}

/* A model may return every layer's output. */
static bool is_always_kept(const struct forecast *forecast, uint32_t index, uint32_t period)
{
    const struct need *needs = forecast->needs.items;
    for (uint32_t back = period; back <= 2 * period; back += period)
        if (back > index || needs[index - back].stack != needs[index].stack ||
            needs[index - back].death != USE_IS_LIVE)
            return false;
    return need_follows_input(&needs[index]) && needs[index].kind != NEED_OUTSIDE;
}

static bool is_convolutional(const struct evidence *evidence, const struct need *layer,
                             uint32_t count)
{
    for (const struct need *need = layer; need < layer + count; need++)
        if (stack_mentions(evidence->failure->process, need->stack, "Conv2d|Conv3d", 2))
            return true;
    return false;
}

bool earlier_layer_repeat(const struct evidence *evidence, struct forecast *forecast)
{
    uint64_t done = 0;
    uint32_t period = find_period(forecast, &done), failed = forecast->failed;
    if (!period)
        return false;
    bool is_piling = false;
    for (uint32_t i = failed - period + 1; i <= failed; i++) {
        struct need *need = &forecast->needs.items[i];
        const struct need *twin =
            i >= period && need[-(long)period].stack == need->stack ? need - period : NULL;
        if (need->death == USE_IS_LIVE && twin && twin->death != USE_IS_LIVE)
            need->death = (uint32_t)larger(twin->death + period, failed + 1);
        else if (need->death == USE_IS_LIVE && !piles_up(need) &&
                 !is_always_kept(forecast, i, period))
            need->death = i + period;
        is_piling |= need->death == USE_IS_LIVE;
    }
    /* A decoder's stages grow, each on the last. */
    const struct need *before = &forecast->needs.items[failed - period];
    double growth = (double)forecast_failed(forecast)->bytes / (double)larger(before->bytes, 1);
    uint64_t layers = loading_layer_count(evidence, before->phase);
    /* The later stages of a convolutional network work on ever smaller maps. */
    if (layers > done && is_convolutional(evidence, before, period))
        layers = done + (layers - done + 2) / 3;
    uint64_t to_come = !is_piling || growth > 1.2 ? 1 : layers > done ? layers - done : done;
    uint64_t end = smaller(failed + to_come * period - (is_piling ? period / 2 : 0), MAX_NEEDS);
    for (uint64_t i = failed + 1; i <= end; i++) {
        struct need next = forecast->needs.items[i - period];
        next.bytes =
            growth > 1.2 ? (uint64_t)((double)next.bytes * (growth < 4 ? growth : 4)) : next.bytes;
        /* Whether another stage follows this one is unknown. */
        next.is_possible |= growth > 1.2 && (next.stack == forecast_failed(forecast)->stack ||
                                             next.bytes > 2 * forecast_failed(forecast)->bytes);
        next.death += next.death == USE_IS_LIVE ? 0 : period;
        *LIST_ADD(forecast->needs) = next;
    }
    return true;
}
