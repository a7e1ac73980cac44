/* Appends to a forecast. */
#include "analyzer/diagnose/forecast/future.h"

void future_add(struct forecast *forecast, uint64_t bytes, enum need_kind kind)
{
    struct need like = *forecast_failed(forecast);
    if (bytes)
        *LIST_ADD(forecast->needs) = (struct need){smaller(bytes, RECORD_MAX_BYTES),
                                                   USE_IS_LIVE,
                                                   like.stack,
                                                   like.phase,
                                                   kind,
                                                   .is_saved = false};
}

void future_add_possible(struct forecast *forecast, uint64_t bytes, enum need_kind kind)
{
    future_add(forecast, bytes + 1, kind);
    forecast->needs.items[forecast->needs.count - 1].is_possible = true;
}

uint64_t future_live_bytes(const struct forecast *forecast, enum need_kind kind)
{
    uint64_t bytes = 0;
    FOR_EACH (need, forecast->needs)
        bytes += need->kind == kind && need->death == USE_IS_LIVE ? need->bytes : 0;
    return bytes;
}

bool future_cache_outgrows_input(const struct evidence *evidence, const struct forecast *forecast)
{
    uint64_t cache_bytes = 0, other_bytes = 0;
    for (const struct need *need = forecast->needs.items; need <= forecast_failed(forecast);
         need++) {
        /* Attention may copy the cache, and what stays may be a workspace. */
        bool is_of_input = !role_is_within(evidence_role(evidence, need->stack), FRAME_ATTENTION) &&
                           (need->death != USE_IS_LIVE || need == forecast_failed(forecast));
        if (need->kind == NEED_CACHE || is_of_input)
            keep_larger(need->kind == NEED_CACHE ? &cache_bytes : &other_bytes, need->bytes);
    }
    return other_bytes && cache_bytes > other_bytes + other_bytes / 2;
}

bool future_appends_to_cache(const struct forecast *forecast)
{
    FOR_EACH (need, forecast->needs)
        if (need->kind == NEED_CACHE && need->replaces)
            return true;
    return false;
}
