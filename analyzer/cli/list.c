/* vlmtrace list: one line for each launch in a folder. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/cli/select_launch.h"
#include "common/base/text.h"

static const char *format_name = "text";

static const struct command_option options[] = {
    {"format", "FORMAT", "text (the default) or json", .text = &format_name, .one_of = "text|json"},
    {0},
};

enum {
    COMMAND_COLUMNS = 74
};

static uint64_t peak_of(const struct launch_summary *summary)
{
    uint64_t bytes = 0;
    FOR_EACH (gpu, summary->gpus)
        keep_larger(&bytes, gpu->peak.held_bytes);
    return bytes;
}

static void print_row(const struct postmortem *report, int id_width)
{
    const struct launch_summary *summary = report->summary;
    printf("%-*s  %.19s  %8s  %-7s  %4zu  %9s  %s\n    $ %s\n", id_width, summary->launch->id,
           time_readable(summary->launch->start_us),
           time_span(summary->end_us - summary->launch->start_us), outcome_names[report->outcome],
           summary->gpus.count, BYTES(peak_of(summary)),
           report->findings.count ? report->findings.items[0].id : "-",
           clip(report->setup.command, COMMAND_COLUMNS));
}

static json_t *row_json(const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    return json_pack("{s:s, s:s, s:s, s:s, s:b, s:s, s:I, s:I, s:I, s:s?}", "launch",
                     summary->launch->id, "start", time_iso(summary->launch->start_us), "end",
                     time_iso(summary->end_us), "outcome", outcome_names[report->outcome],
                     "complete", summary->is_complete, "command", report->setup.command,
                     "processes", (json_int_t)summary->launch->traces.count, "gpus",
                     (json_int_t)summary->gpus.count, "peak_bytes", (json_int_t)peak_of(summary),
                     "finding", postmortem_lead_id(report));
}

static int list_main(struct operands paths)
{
    json_t *rows = strcmp(format_name, "json") ? NULL : json_array();
    struct launches launches = select_launches(paths);
    select_warn_of_skipped(&launches, NULL);

    uint64_t id_width = strlen("Launch");
    FOR_EACH (launch, launches.all)
        keep_larger(&id_width, strlen(launch->id));
    if (!rows)
        printf("%-*s  %-19s  %8s  %-7s  %4s  %9s  %s\n", (int)id_width, "Launch", "Start (UTC)",
               "Ran", "Outcome", "GPUs", "Peak", "Finding");
    FOR_EACH (launch, launches.all) {
        const void *mark = keep_mark();
        struct launch_files loaded = *launch;
        const struct postmortem *report = postmortem_of(launch_load(&loaded), NULL);
        if (rows)
            json_array_append_new(rows, row_json(report));
        else
            print_row(report, (int)id_width);
        replay_free(report->summary->replay);
        keep_no_more(mark);
    }
    if (rows) {
        json_dumpf(rows, stdout, JSON_INDENT(2));
        putchar('\n');
        json_decref(rows);
    }
    return EXIT_REPORTED;
}

const struct command list_command = {
    .name = "list",
    .summary = "list the launches in a folder",
    .usages = {"[OPTION...] [PATH...]"},
    .description = "Lists the launches in a folder, newest first. The default is the folder that "
                   "the tracer writes to. `vlmtrace report --launch ID` explains one.",
    .options = options,
    .example = "traces/",
    .main = list_main,
};
