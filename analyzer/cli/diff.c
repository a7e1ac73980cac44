/* vlmtrace diff: finds two launches, and renders how they differ. */
#include <stdlib.h>

#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/cli/triage.h"
#include "analyzer/privacy/scrub.h"
#include "analyzer/render/formats.h"

static struct {
    const char *format, *output;
    struct postmortem_request sides;
    text_list ids;
    size_t holder_limit;
    bool keeps_names;
} request = {.holder_limit = DEFAULT_HOLDERS};

static const struct command_option options[] = {
    {"format", "FORMAT", "text (the default), json or html", .text = &request.format,
     .list_values = formats_for_comparisons},
    {"output", "FILE", "write the comparison to FILE", 'o', .text = &request.output,
     .read = output_check},
    {"at", "MOMENT", "failure, peak or end; the default is each launch's failure, or its peak",
     .text = &request.sides.at, .one_of = "failure|peak|end"},
    {"launch", "ID", "twice: the launches to take for A and for B", .texts = &request.ids},
    {"holders", "N", "how many of the holders that differ to list (default 5)",
     .count = &request.holder_limit},
    OPTION_KEEP_NAMES(request.keeps_names),
    {0},
};

/* Of two operands, each is a side of its own. */
static struct launch_summary *summarize_operand(char **word, const char *id)
{
    bool is_id = !id && select_is_id(*word);
    struct launches launches = select_launches((struct operands){word, !is_id});
    select_warn_of_skipped(&launches, NULL);
    return id || is_id ? summary_make(select_by_id(&launches, is_id ? *word : id), request.sides.at)
                       : triage_launches(&launches, &request.sides).summary;
}

static void summarize_sides(struct operands operands, struct launch_summary *sides[SIDE_COUNT])
{
    const char **ids = request.ids.items;
    if (operands.count == SIDE_COUNT) {
        for (enum side side = 0; side < SIDE_COUNT; side++)
            sides[side] = summarize_operand(&operands.words[side], ids ? ids[side] : NULL);
        return;
    }
    struct launches launches = select_launches(operands);
    select_warn_of_skipped(&launches, NULL);
    if (launches.all.count < SIDE_COUNT)
        die(EXIT_WRONG_CALL, "there is only one launch, %s; name another to compare it with",
            select_list_ids(&launches));
    for (enum side side = 0; side < SIDE_COUNT; side++)
        sides[side] = summary_make(ids ? select_by_id(&launches, ids[side])
                                       : launch_load(&launches.all.items[SIDE_B - side]),
                                   request.sides.at);
}

static int diff_main(struct operands operands)
{
    if (request.ids.count && request.ids.count != SIDE_COUNT)
        die(EXIT_WRONG_CALL, "give --launch twice, for A and for B");
    if (operands.count > SIDE_COUNT)
        die(EXIT_WRONG_CALL, "diff compares two launches, not %zu", operands.count);
    const struct output_format *chosen = formats_choose(request.format, request.output);
    if (!chosen->render_comparison)
        die(EXIT_WRONG_CALL, "diff writes no Markdown; name a .txt, .json or .html file");
    output_protect(request.output, operands);
    if (!request.format)
        output_refuse_foreign(request.output, formats_for_comparisons());

    /* A profile run can be the peak, and has no KV cache to compare. */
    request.sides.skips_start_up = true;
    struct launch_summary *sides[SIDE_COUNT];
    summarize_sides(operands, sides);
    request.sides.extras = chosen->comparison_extras;
    if (!request.keeps_names && !chosen->is_private)
        request.sides.scrubber =
            scrubber_new((const struct launch_summary *const *)sides, SIDE_COUNT, false);
    struct postmortem *reports[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        reports[side] = postmortem_make(sides[side], &request.sides);
        reports[side]->holder_limit = request.holder_limit;
    }
    struct comparison comparison = comparison_make(reports[SIDE_A], reports[SIDE_B]);
    FILE *out = output_open(request.output);
    chosen->render_comparison(&comparison, out);
    output_close(out, request.output);
    return EXIT_REPORTED;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "compare two launches by phase, holder and setting",
    .usages = {"[OPTION...] A B", "[OPTION...] [FOLDER]"},
    .description = "Compares two launches by phase, holder and setting. A and B are each a trace, "
                   "a folder, a packed file, or the id of a launch in the tracer's folder. Given "
                   "one folder or none, it compares the last two launches there.",
    .options = options,
    .example = "worked/ failed/",
    .main = diff_main,
};
