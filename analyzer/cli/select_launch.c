/* Picks the launch that the user means. */
#include "analyzer/cli/select_launch.h"

#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/cli/triage.h"
#include "analyzer/privacy/scrub.h"
#include "common/base/text.h"

struct launches select_launches(struct operands paths)
{
    struct launches launches = launches_scan(paths.words, paths.count);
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

static struct moment parse_moment(const char *text, uint64_t start_us)
{
    int kind = text ? name_index(moment_names, AT_TIME, text) : AT_DEFAULT;
    struct moment moment = {.kind = kind < 0 ? AT_TIME : (enum moment_kind)kind};
    if (kind < 0 && !time_parse(text, start_us, &moment.time_us))
        die(EXIT_WRONG_CALL,
            "--at takes failure, peak, end, or a time such as 90s, 12m41s or 04:00:40, not '%s'",
            text);
    return moment;
}

bool select_is_own_format(const char *name)
{
    return text_matches("text|json", name);
}

static void hide_names(const struct launch_summary **summary, const struct model **model)
{
    struct scrubber *scrubber = scrubber_new(summary, 1, false);
    *summary = summary_make(scrub_launch(scrubber, *summary));
    if (*model) {
        struct model *copy = keep_zeroed(1, sizeof *copy);
        *copy = **model;
        copy->path = scrub_path(scrubber, copy->path);
        *model = copy;
    }
}

struct postmortem *select_report(const struct selection *selection, struct operands paths)
{
    parse_moment(selection->at, 0);
    struct launches launches = select_launches(paths);
    FOR_EACH (launch, launches.all)
        launch->rules_text = selection->rules_text;
    struct triage triage =
        selection->launch
            ? (struct triage){.summary = summary_make(select_by_id(&launches, selection->launch))}
            : triage_launches(&launches);
    const struct launch_summary *summary = triage.summary;
    uint64_t start_us = summary->launch->start_us;
    struct moment moment = parse_moment(selection->at, start_us);
    if (moment.kind == AT_TIME &&
        (moment.time_us + SECOND_US < start_us || moment.time_us > summary->end_us + SECOND_US))
        die(EXIT_WRONG_CALL, "--at %s is outside the launch, which ran for %s from %s",
            selection->at, time_span(summary->end_us - start_us), time_readable(start_us));

    const struct model *model = selection->model;
    if (!selection->keeps_names)
        hide_names(&summary, &model);
    struct postmortem *report = postmortem_make(summary, moment, model);
    report->launch_count = launches.all.count;
    if (launches.all.count > 1 && !selection->launch) {
        const char *note = note_of(&triage, &launches);
        report->selection_note = format("%s (newest first: %s)", note, select_list_ids(&launches));
        /* Another launch's id may name its user. */
        *LIST_ADD(report->notes) = selection->keeps_names ? report->selection_note : note;
    }
    select_warn_of_skipped(&launches, triage.summary->launch);
    return report;
}
