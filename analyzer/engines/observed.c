/* Gathers the facts `setting`, `derived`, `given` and `fact`. A later one replaces an earlier. */
#include "analyzer/engines/observed.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

static struct observed_setting *setting_named(struct observed *observed, const char *name)
{
    FOR_EACH (setting, observed->settings)
        if (!strcmp(setting->name, name))
            return setting;
    struct observed_setting *added = LIST_ADD(observed->settings);
    *added = (struct observed_setting){.name = name};
    return added;
}

static void set_fact(struct observed *observed, enum engine_fact fact, double value)
{
    observed->knows[fact] = fabs(value) < (double)RECORD_MAX_BYTES;
    observed->facts[fact] = observed->knows[fact] ? value : 0;
}

static void take_fact(struct observed *observed, const char *name, const char *value)
{
    int fact = name_index(fact_names, FACT_COUNT, name);
    char *end;
    double number = strtod(value, &end);
    if (fact >= 0)
        set_fact(observed, fact, end > value && !*end ? number : NAN);
}

static void take(struct observed *observed, const char *text)
{
    enum {
        MAX_SETTINGS = 256
    };
    if (!strcmp(text, "fact=forget"))
        *observed = (struct observed){0};
    if (!text_matches("setting=*=*|derived=*=*|given=*=*|fact=*=*", text))
        return;
    const char *name = strchr(text, '=') + 1, *value = strchr(name, '=') + 1;
    name = format("%.*s", (int)(value - 1 - name), name);
    if (*text == 'f') {
        take_fact(observed, name, value);
    } else if (observed->settings.count == MAX_SETTINGS) {
        return;
    } else if (*text == 'g') {
        FOR_EACH (setting, observed->settings)
            if (!strcmp(setting->name, name))
                setting->is_given = !strcmp(value, "true");
    } else {
        struct observed_setting *setting = setting_named(observed, name);
        setting->value = strcmp(value, "null") != 0 ? value : NULL;
        setting->is_derived = *text == 'd';
    }
}

/* The one that gave up first; the others usually follow it. */
static const struct replay_process *find_raiser(const struct replay *replay)
{
    const struct replay_process *found = NULL;
    FOR_EACH (process, replay->processes) {
        const struct raised *raised = &process->raised;
        if (raised->time_us && (!found || (!raised->refusal == !found->raised.refusal
                                               ? raised->time_us < found->raised.time_us
                                               : raised->refusal != REFUSAL_NONE)))
            found = process;
    }
    return found;
}

static int weight_of(const struct replay_process *process)
{
    return process->raised.refusal ? 2 : process->has_run_out;
}

static void derive(struct observed *observed)
{
    const double *facts = observed->facts;
    double token_side = facts[FACT_PATCH_SIDE] * facts[FACT_MERGE_SIDE];
    if (!observed->knows[FACT_IMAGE_PIXELS] && token_side > 0 && facts[FACT_IMAGE_TOKENS] > 0)
        set_fact(observed, FACT_IMAGE_PIXELS, facts[FACT_IMAGE_TOKENS] * token_side * token_side);
}

struct observed observed_learn(const struct replay *replay)
{
    struct observed observed = {0};
    for (int weight = 0; weight <= 2; weight++)
        FOR_EACH (process, replay->processes)
            if (weight_of(process) == weight)
                FOR_EACH (fact, process->facts)
                    take(&observed, *fact);
    derive(&observed);
    const struct replay_process *raiser = observed.raiser = find_raiser(replay);
    if (raiser) {
        observed.exception = catalog_string(&raiser->ledger->catalog, raiser->raised.class_name);
        observed.raise_stack = raiser->raised.stack;
        observed.refusal = raiser->raised.refusal;
    }
    return observed;
}
