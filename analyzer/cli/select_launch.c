/* Picks the launch that the user means. */
#include "analyzer/cli/select_launch.h"

#include <string.h>
#include <unistd.h>

#include "analyzer/base/times.h"
#include "analyzer/cli/triage.h"
#include "common/base/text.h"

bool select_is_id(const char *word)
{
    if (!*word || !access(word, F_OK))
        return false;
    struct launches launches = launches_scan(NULL, 0);
    FOR_EACH (launch, launches.all)
        if (!strncmp(launch->id, word, strlen(word)))
            return true;
    return false;
}

struct launches select_launches(struct operands paths)
{
    struct launches launches = launches_scan(paths.words, paths.count);
    if (launches.error && paths.count == 1 && select_is_id(*paths.words))
        die(EXIT_UNREADABLE, "%s; for the launch with that id, use --launch %s", launches.error,
            *paths.words);
    if (launches.error)
        die(EXIT_UNREADABLE, "%s", launches.error);
    return launches;
}

void select_warn_of_skipped(const struct launches *launches, const struct launch_files *shown)
{
    FOR_EACH (trouble, launches->unreadable)
        if (!shown || !strstr(*trouble, launch_tag(shown->id).text))
            warn("skipped: %s", *trouble);
}

const char *select_list_ids(const struct launches *launches)
{
    const char *ids = "";
    for (size_t i = 0; i < launches->all.count && i < 5; i++)
        ids = format("%s%s%s", ids, i ? ", " : "", launches->all.items[i].id);
    return launches->all.count > 5 ? format("%s, ...", ids) : ids;
}

struct launch_files *select_by_id(const struct launches *launches, const char *id)
{
    struct launch whole = launch_parse(id);
    struct launch_files *found = NULL;
    size_t count = 0;
    FOR_EACH (launch, launches->all) {
        if (!strcmp(launch->id, whole.id))
            return launch_load(launch);
        if (!strncmp(launch->id, id, strlen(id))) {
            found = launch;
            count++;
        }
    }
    if (count != 1)
        die(count ? EXIT_WRONG_CALL : EXIT_UNREADABLE, "%s launch has the id '%s'; there are: %s",
            count ? "more than one" : "no", id, select_list_ids(launches));
    return launch_load(found);
}

static const char *note_of(const struct triage *triage, const struct launches *launches)
{
    size_t count = triage->stopped_count;
    bool lacked_memory = triage->lacked_memory || triage->summary->outcome == OUTCOME_OOM;
    const char *which = lacked_memory && count                 ? " that ran out of memory"
                        : summary_ended_badly(triage->summary) ? " that ended badly"
                                                               : "";
    if (count)
        which = format("%s (%zu later %s stopped or killed)", which, count,
                       count == 1 ? "one was" : "ones were");
    return format("of %zu launches, this is the latest%s; --launch ID picks another",
                  launches->all.count, which);
}

struct postmortem *select_report(const struct selection *selection, struct operands paths)
{
    struct postmortem_request request = selection->request;
    request.hides_names = !selection->keeps_names;
    if (!moment_parse(request.at, 0, &(struct moment){0}))
        die(EXIT_WRONG_CALL,
            "--at takes failure, peak, end, or a time such as 90s, 12m41s or 04:00:40, not '%s'",
            request.at);
    struct launches launches = select_launches(paths);
    FOR_EACH (launch, launches.all) {
        launch->rules_text = selection->rules_text;
        launch->is_read_whole = selection->reads_whole;
    }
    struct triage triage = selection->launch
                               ? triage_take(select_by_id(&launches, selection->launch), &request)
                               : triage_launches(&launches, &request);
    const struct launch_summary *summary = triage.summary;
    uint64_t start_us = summary->launch->start_us;
    struct moment moment = summary->moment;
    if (moment.kind == AT_TIME &&
        (moment.time_us + SECOND_US < start_us || moment.time_us > summary->end_us + SECOND_US))
        die(EXIT_WRONG_CALL, "--at %s is outside the launch, which ran for %s from %s", request.at,
            time_span(summary->end_us - start_us), time_readable(start_us));

    struct postmortem *report =
        triage.report ? triage.report : postmortem_make(triage.summary, &request);
    report->launch_count = launches.all.count;
    if (launches.all.count > 1 && !selection->launch) {
        const char *note = note_of(&triage, &launches);
        report->selection_note = format("%s (newest first: %s)", note, select_list_ids(&launches));
        /* Another launch's id may name its user. */
        *LIST_ADD(report->notes) = selection->keeps_names ? report->selection_note : note;
    }
    select_warn_of_skipped(&launches, triage.launch);
    return report;
}
