/* Keeps track of which observers wait for what. */
#include "analyzer/replay/observer.h"

#include <stdlib.h>

#include "common/base/text.h"

void observer_want(struct observer *observer, unsigned interests)
{
    if (interests != observer->interests)
        observer->audience->due_step = 0;
    observer->interests = interests;
}

void audience_begin(struct audience *audience, struct replay *replay, observer_list observers)
{
    *audience = (struct audience){replay, observers, .due_step = 0};
    for (size_t bit = 0; bit < COUNT(audience->interested); bit++)
        audience->interested[bit] = need(calloc(observers.count + 1, sizeof(struct observer *)));
    FOR_EACH (observer, observers) {
        observer->audience = audience;
        if (observer->begin)
            observer->begin(observer, replay);
    }
}

void audience_end(struct audience *audience)
{
    FOR_EACH (observer, audience->all) {
        if (observer->end)
            observer->end(observer, audience->replay);
        observer->audience = NULL;
    }
    for (size_t bit = 0; bit < COUNT(audience->interested); bit++)
        free(audience->interested[bit]);
}

bool audience_gather(struct audience *audience)
{
    bool is_waiting = false;
    for (size_t bit = 0; bit < COUNT(audience->interested); bit++) {
        struct observer **next = audience->interested[bit];
        FOR_EACH (observer, audience->all)
            if (observer->interests >> bit & 1)
                *next++ = observer;
        *next = NULL;
    }
    audience->alarm_us = audience->due_step = UINT64_MAX;
    FOR_EACH (observer, audience->all) {
        if (observer->wake)
            audience->alarm_us = smaller(audience->alarm_us, observer->alarm_us);
        if (observer->due_step)
            audience->due_step = smaller(audience->due_step, observer->due_step);
        is_waiting |= observer->interests || observer->due_step;
    }
    return is_waiting;
}

__attribute__((noinline)) void audience_wake(struct audience *audience, uint64_t time_us)
{
    FOR_EACH (observer, audience->all)
        if (observer->wake && observer->alarm_us <= time_us)
            observer->alarm_us = observer->wake(observer, audience->replay, time_us);
    audience_gather(audience);
}

void audience_reach(struct audience *audience, const struct step *step)
{
    FOR_EACH (observer, audience->all)
        if (observer->due_step == step->number)
            observer->due_step = observer->reach(observer, audience->replay, step);
    audience->due_step = 0;
}
