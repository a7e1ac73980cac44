/* Pairs the failed allocation with the same turn of its line in the call before. */
#include "analyzer/diagnose/forecast/earlier_call.h"

#include <math.h>

/* Returns an index, or that of the present call's start if there is no twin. */
static uint32_t find_twin(const struct evidence *evidence, const struct forecast *forecast)
{
    const uint32_t *calls = evidence->work->rounds.now.calls;
    const struct need *needs = forecast->needs.items;
    uint64_t line = evidence_role(evidence, forecast_failed(forecast)->stack)->line;
    uint32_t turns = 0, twin = calls[0];
    for (uint32_t i = calls[1]; i <= forecast->failed; i++)
        turns += evidence_role(evidence, needs[i].stack)->line == line;
    for (; twin < calls[1]; twin++)
        if (evidence_role(evidence, needs[twin].stack)->line == line && !--turns)
            break;
    return twin;
}

bool earlier_call_repeat(const struct evidence *evidence, struct forecast *forecast)
{
    uint32_t end = evidence->work->rounds.now.calls[1], twin = find_twin(evidence, forecast);
    if (twin == end)
        return false;
    uint32_t shift = forecast->failed - twin;
    double growth = (double)forecast_failed(forecast)->bytes /
                    (double)larger(forecast->needs.items[twin].bytes, 1);
    for (uint32_t i = twin + 1; i < end; i++) {
        struct need next = forecast->needs.items[i];
        if (need_follows_input(&next))
            next.bytes = (uint64_t)fmin((double)next.bytes * growth, (double)RECORD_MAX_BYTES);
        next.death += next.death == USE_IS_LIVE ? 0 : shift;
        *LIST_ADD(forecast->needs) = next;
    }
    return true;
}
