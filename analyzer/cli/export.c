/* vlmtrace export: writes a launch in another viewer's format. */
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/render/formats.h"

static struct {
    struct selection selection;
    const char *format, *output;
    size_t event_limit;
} request = {.event_limit = 20000};

static const struct command_option options[] = {
    {"to", "FORMAT",
     "perfetto: each phase over time, for ui.perfetto.dev; pytorch: a snapshot for "
     "pytorch.org/memory_viz, coloured by phase; folded: stacks and their bytes, for flamegraph.pl "
     "or speedscope",
     .text = &request.format, .list_values = formats_for_exports},
    {"output", "FILE", "the default is the standard output", 'o', .text = &request.output,
     .read = output_check},
    {"at", "MOMENT", "as for report; the default is the failure, or the peak",
     .text = &request.selection.request.at},
    {"events", "N", "for pytorch: how many events before that (default 20000)",
     .count = &request.event_limit},
    {"launch", "ID", "the launch to export; the start of its id is enough",
     .text = &request.selection.launch},
    {"rules", "FILE", "label the stacks again, with these rules first",
     .text = &request.selection.rules_text, .read = options_read_rules},
    OPTION_KEEP_NAMES(request.selection.keeps_names),
    {0},
};

static int export_main(struct operands paths)
{
    if (!request.format)
        die(EXIT_WRONG_CALL, "export needs --to perfetto, --to pytorch or --to folded");
    const struct output_format *chosen = formats_choose(request.format, NULL);
    request.selection.request.extras = chosen->extras;
    request.selection.reads_whole = true;
    request.selection.request.step_limit = request.event_limit;
    output_protect(request.output, paths);
    const struct postmortem *report = select_report(&request.selection, paths);
    if (report->selection_note)
        warn("%s", report->selection_note);
    if (!report->summary->is_complete)
        warn("the trace is incomplete; vlmtrace report says how");
    FILE *out = output_open(request.output);
    chosen->render(report, out);
    output_close(out, request.output);
    return EXIT_REPORTED;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a launch for Perfetto, PyTorch's viewer or a flame graph",
    .usages = {"--to FORMAT [OPTION...] [PATH...]"},
    .description = "Writes a launch for another viewer. PATH is as for report.",
    .options = options,
    .example = "--to perfetto traces/ -o memory.json",
    .main = export_main,
};
