/* The interrupted work as it would have gone on: what it allocated, and then what was to come. */
#pragma once

#include "analyzer/diagnose/forecast/what_if.h"

struct forecast {
    struct purpose purpose;
    need_list needs;
    uint32_t failed; /* the index of the failed allocation */
    enum forecast_source {
        FORECAST_WHOLE,    /* nothing more is known to come, or the files say how much */
        FORECAST_BY_PASS,  /* an earlier pass through the same code, scaled */
        FORECAST_BY_LAYER, /* or by an earlier call of the model in this step */
        FORECAST_GUESSED,  /* from the usual shape of a layer */
    } source;
    const struct round *earlier; /* that pass, or NULL */
    double growth;               /* of its tensors since then */
    bool is_cache_unused; /* no later pass would read the keys and values that this one keeps */
    bool is_setting_up;   /* its line has been making tensors that stay, for no known purpose */
    uint64_t held_bytes;  /* by this work when it failed */
    struct peak peak;
};

static inline const struct need *forecast_failed(const struct forecast *forecast)
{
    return &forecast->needs.items[forecast->failed];
}

/* Adds a need like the failed one, which is never freed; or one that only a cautious answer counts.
 */
void future_add(struct forecast *forecast, uint64_t bytes, enum need_kind kind);
void future_add_possible(struct forecast *forecast, uint64_t bytes, enum need_kind kind);

/* What the needs of a kind come to that are never freed. */
uint64_t future_live_bytes(const struct forecast *forecast, enum need_kind kind);

/* Whether a layer's keys were far larger than all else that the pass had made. Then they are not
 * this input's alone: they have grown from turn to turn, or are made for a whole context. */
bool future_cache_outgrows_input(const struct evidence *evidence, const struct forecast *forecast);

/* Whether its keys and values take the place of an earlier pass's, layer by layer. */
bool future_appends_to_cache(const struct forecast *forecast);
