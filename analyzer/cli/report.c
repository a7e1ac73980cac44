/* vlmtrace report: chooses a launch and a moment, and renders the post-mortem. */
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/render/formats.h"

static struct {
    struct selection selection;
    const char *format, *output, *model;
    size_t holder_limit;
} request = {.holder_limit = DEFAULT_HOLDERS};

static const struct command_option options[] = {
    {"format", "FORMAT",
     "text, json, markdown or html; the default is text, or what FILE's name ends in",
     .text = &request.format, .list_values = formats_for_reports},
    {"output", "FILE", "write the report to FILE", 'o', .text = &request.output,
     .read = output_check},
    {"at", "MOMENT",
     "failure, peak, end, or a time such as 90s, 12m41s or 04:00:40 (UTC); the default is the "
     "failure, or the peak",
     .text = &request.selection.request.at},
    {"launch", "ID", "the launch to report; the start of its id is enough",
     .text = &request.selection.launch},
    {"holders", "N", "how many of the largest holders to list (default 5)",
     .count = &request.holder_limit},
    {"model", "PATH",
     "the model's folder, GGUF file or cached hub id, if the trace does not know its size",
     .text = &request.model},
    {"rules", "FILE", "label the stacks again, with these rules first",
     .text = &request.selection.rules_text, .read = options_read_rules},
    {"every-event", NULL,
     "replay all of a long trace, so that the charts have every spike and holder",
     .is_set = &request.selection.reads_whole},
    OPTION_KEEP_NAMES(request.selection.keeps_names),
    {0},
};

static const struct model *read_model(const char *path)
{
    struct model *model = keep_zeroed(1, sizeof *model);
    if (!model_from_path(path, model))
        die(EXIT_UNREADABLE,
            "--model %s is not a folder with a config.json, a GGUF file, or the id of a model in "
            "the Hugging Face cache",
            path);
    if (!model->weight_bytes)
        warn("--model %s gives no size: it has no weights, and no valid config.json with the "
             "layers' shapes",
             path);
    return model;
}

static int report_main(struct operands paths)
{
    const struct output_format *chosen = formats_choose(request.format, request.output);
    request.selection.request.extras = chosen->extras;
    output_protect(request.output, paths);
    if (!request.format)
        output_refuse_foreign(request.output, formats_for_reports());
    request.selection.keeps_names |= chosen->is_private;
    if (request.model)
        request.selection.request.model = read_model(request.model);
    struct postmortem *report = select_report(&request.selection, paths);
    report->holder_limit = request.holder_limit;
    FILE *out = output_open(request.output);
    chosen->render(report, out);
    output_close(out, request.output);
    return EXIT_REPORTED;
}

const struct command report_command = {
    .name = "report",
    .summary = "print the post-mortem of a trace or a folder of traces",
    .usages = {"[OPTION...] [PATH...]"},
    .description = "Prints the post-mortem. A PATH is a trace, a folder, or a zip, tar or gzip of "
                   "those; the default is the folder that the tracer writes to. Of several "
                   "launches, it takes the latest that ran out of memory or failed, or else the "
                   "latest. One that somebody stopped has not failed.",
    .options = options,
    .example = "traces/ --at peak --format json",
    .main = report_main,
};
