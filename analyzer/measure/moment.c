/* Finds the step of a time. */
#include "analyzer/measure/moment.h"

#include "analyzer/base/times.h"

const char *const moment_names[] = {[AT_DEFAULT] = "",
                                    [AT_FAILURE] = "failure",
                                    [AT_PEAK] = "peak",
                                    [AT_END] = "end",
                                    [AT_TIME] = "time"};

bool moment_parse(const char *text, uint64_t start_us, struct moment *moment)
{
    int kind = text ? name_index(moment_names, AT_TIME, text) : AT_DEFAULT;
    *moment = (struct moment){.kind = kind < 0 ? AT_TIME : (enum moment_kind)kind};
    return kind >= 0 || time_parse(text, start_us, &moment->time_us);
}

static void see(struct observer *observer, const struct step *step)
{
    struct moment *moment = observer->subject;
    if (step->time_us <= moment->time_us)
        moment->step = step->number;
    else
        observer_want(observer, 0);
}

struct observer moment_observer(struct moment *moment)
{
    return (struct observer){moment, .see = see,
                             .interests = moment->kind == AT_TIME ? SEES_ALL : 0};
}
