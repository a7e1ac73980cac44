/* Picks the launch that the user means. */
#include "analyzer/choice.h"

#include <string.h>

const char *choice_list_ids(const struct launches *launches)
{
    const char *ids = "";
    for (size_t i = 0; i < launches->all.count && i < 5; i++)
        ids = format("%s%s%s", ids, i ? ", " : "", launches->all.items[i].id);
    return launches->all.count > 5 ? format("%s, ...", ids) : ids;
}

static struct launch_files *find_launch(const struct launches *launches, const char *id)
{
    struct launch whole = launch_parse(id);
    struct launch_files *found = NULL;
    size_t count = 0;
    FOR_EACH (launch, launches->all) {
        if (!strcmp(launch->id, whole.id))
            return launch;
        if (!strncmp(launch->id, id, strlen(id))) {
            found = launch;
            count++;
        }
    }
    if (count != 1)
        die(count ? EXIT_WRONG_CALL : EXIT_UNREADABLE, "%s launch has the id '%s'; there are: %s",
            count ? "more than one" : "no", id, choice_list_ids(launches));
    return found;
}

struct survey *choice_survey(const struct launches *launches, const char *id,
                             const char *rules_text)
{
    if (id)
        return survey_launch(find_launch(launches, id), rules_text);
    struct survey *latest = NULL;
    FOR_EACH (launch, launches->all) {
        struct survey *survey = survey_launch(launch, rules_text);
        if (survey_ended_badly(survey))
            return survey;
        if (latest)
            replay_free(survey->replay);
        else
            latest = survey;
    }
    return need(latest);
}
