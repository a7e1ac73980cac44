/* vlmtrace check: reads a run and its baseline, and prints the gate's verdict. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/cli/suggest.h"
#include "analyzer/gate/gate.h"
#include "analyzer/render/formats.h"
#include "analyzer/render/json.h"
#include "analyzer/render/json_parts.h"
#include "analyzer/render/terminal.h"
#include "common/model/document.h"
#include "common/settings/settings.h"

enum {
    MAX_REPORT_BYTES = 64 << 20
};

static struct {
    const char *baseline, *tolerance, *saved, *format, *launch, *rules_text;
    text_list limits;
    uint64_t least_headroom_bytes;
} request = {.tolerance = "2", .format = "text"};

static const struct command_option options[] = {
    {"baseline", "PATH", "fail if a phase has grown since this trace, pack or JSON report",
     .text = &request.baseline},
    {"tolerance", "PERCENT", "the growth that passes (default 2)", .text = &request.tolerance},
    {"max", "PHASE=SIZE", "fail if a phase, or the total, is larger on any GPU; may be repeated",
     .texts = &request.limits},
    {"min-headroom", "SIZE", "fail if any pass after start-up left less",
     .bytes = &request.least_headroom_bytes},
    {"save", "FILE", "if it passes, write a small baseline that can be committed",
     .text = &request.saved, .read = output_check},
    {"format", "FORMAT", "text (the default) or json", .text = &request.format,
     .one_of = "text|json"},
    {"launch", "ID", "the launch to check; the start of its id is enough", .text = &request.launch},
    {"rules", "FILE", "label the stacks again, with these rules first", .text = &request.rules_text,
     .read = options_read_rules},
    {0},
};

static void read_limit(const char *word, struct gate_limits *limits)
{
    text_list names = {0};
    for (int phase = 0; phase <= GATE_TOTAL; phase++)
        *LIST_ADD(names) = phase < GATE_TOTAL ? phase_names[phase] : "total";
    const char *size = strchr(word, '='), *name = format("%.*s", (int)strcspn(word, "="), word);
    int phase = name_index(names.items, (int)names.count, name);
    uint64_t bytes;
    if (!size || !setting_parse_size(size + 1, &bytes))
        die(EXIT_WRONG_CALL, "--max takes a phase and a size, such as kv_cache=40G, not '%s'",
            word);
    if (phase < 0) {
        const char *nearest = suggest_name(name, names), *all = "total";
        for (int other = 0; other < PHASE_COUNT; other++)
            all = format("%s, %s", all, phase_names[other]);
        die(EXIT_WRONG_CALL, "--max: '%s' is not a phase; %s", name,
            nearest ? format("did you mean %s?", nearest) : format("there are: %s", all));
    }
    limits->most_bytes[phase] =
        limits->has_most[phase] ? smaller(bytes, limits->most_bytes[phase]) : bytes;
    limits->has_most[phase] = true;
}

static struct gate_limits read_limits(void)
{
    char *rest;
    struct gate_limits limits = {.least_headroom_bytes = request.least_headroom_bytes,
                                 .tolerance = strtod(request.tolerance, &rest) / 100};
    if (rest == request.tolerance || (*rest && strcmp(rest, "%") != 0) ||
        !(limits.tolerance >= 0 && limits.tolerance <= 10))
        die(EXIT_WRONG_CALL, "--tolerance takes a percentage such as 5, not '%s'",
            request.tolerance);
    FOR_EACH (word, request.limits)
        read_limit(*word, &limits);
    return limits;
}

static bool is_json(const char *path)
{
    return text_matches("*.json|*.JSON", path);
}

/* `*note` becomes a sentence on which launch was taken, if there was a choice. */
static json_t *read_report(struct operands paths, const char *launch, const char **note)
{
    for (size_t i = 0; i < paths.count && paths.count > 1; i++)
        if (is_json(paths.words[i]))
            die(EXIT_WRONG_CALL, "check takes one run at a time; a baseline goes after --baseline");
    if (paths.count != 1 || !is_json(*paths.words)) {
        struct selection selection = {launch, request.rules_text, true,
                                      .request.extras = formats_choose("json", NULL)->extras};
        const struct postmortem *report = select_report(&selection, paths);
        if (paths.count > 1 && report->selection_note)
            die(EXIT_WRONG_CALL, "check takes one run at a time, and these paths have %zu launches",
                report->launch_count);
        *note = report->selection_note;
        return json_of_report(report);
    }
    struct document_trouble trouble;
    json_t *report = document_read_json(*paths.words, MAX_REPORT_BYTES, &trouble);
    if (!report)
        die(EXIT_UNREADABLE, "cannot read %s: %s", *paths.words, trouble.text);
    if (gate_why_unusable(report))
        die(EXIT_UNREADABLE, "%s %s", *paths.words, gate_why_unusable(report));
    return report;
}

static json_t *read_baseline(void)
{
    const char *note = NULL;
    char *path = keep(strdup(request.baseline));
    json_t *baseline = read_report((struct operands){&path, 1}, NULL, &note);
    if (note)
        warn("the baseline: %s", note);
    if (gate_why_no_baseline(baseline))
        die(EXIT_UNREADABLE, "%s is no baseline: it %s", path, gate_why_no_baseline(baseline));
    return baseline;
}

static void print_text(const struct gate_verdict *verdict, const struct gate_limits *limits)
{
    terminal_choose_colour(stdout);
    if (verdict->problems.count)
        paragraph_in(INK_ALARM, stdout, "", 0, "The check fails.");
    else
        paragraph_in(INK_BOLD, stdout, "", 0,
                     format("The check passes: no fatal failure, no leak%s%s.",
                            request.limits.count || request.least_headroom_bytes
                                ? ", nothing over its limit"
                                : "",
                            request.baseline
                                ? format(", no phase grown by over %g%%", 100 * limits->tolerance)
                                : ""));
    FOR_EACH (problem, verdict->problems)
        paragraph(stdout, "  - ", 4, problem->text);
    FOR_EACH (note, verdict->notes)
        paragraph(stdout, "Note: ", 2, *note);
}

static void print_json(const struct gate_verdict *verdict)
{
    json_t *root =
        need(json_pack("{s:i, s:b}", "schema", JSON_SCHEMA, "passed", !verdict->problems.count));
    json_t *problems = js_add_array(root, "problems");
    FOR_EACH (problem, verdict->problems)
        json_array_append_new(problems,
                              json_pack("{s:s, s:s, s:s?, s:s?, s:o, s:o}", "kind", problem->kind,
                                        "text", problem->text, "phase", problem->phase, "holder",
                                        problem->holder, "bytes",
                                        js_number_if(problem->bytes, problem->bytes), "limit_bytes",
                                        js_number_if(problem->limit_bytes, problem->limit_bytes)));
    js_add_texts(root, "notes", verdict->notes);
    js_print(root, stdout);
}

static int check_main(struct operands paths)
{
    const char *note = NULL;
    struct gate_limits limits = read_limits();
    if (request.saved && !is_json(request.saved))
        die(EXIT_WRONG_CALL, "--save takes a name that ends in .json, not '%s'", request.saved);
    output_protect(request.saved, paths);
    json_t *baseline = request.baseline ? read_baseline() : NULL;
    json_t *run = read_report(paths, request.launch, &note);
    struct gate_verdict verdict = gate_judge(run, baseline, &limits);
    if (note)
        warn("%s", note);
    if (!strcmp(request.format, "json"))
        print_json(&verdict);
    else
        print_text(&verdict, &limits);
    if (request.saved && !verdict.problems.count) {
        FILE *out = output_open(request.saved);
        js_print(gate_baseline_of(run), out);
        output_close(out, request.saved);
    }
    json_decref(run);
    json_decref(baseline);
    return verdict.problems.count ? EXIT_FAILS : EXIT_REPORTED;
}

const struct command check_command = {
    .name = "check",
    .summary = "fail if a run's memory has grown, leaks or runs out; for CI",
    .usages = {"[OPTION...] [PATH...]"},
    .description =
        "Exits with 3 if the launch ran out of memory, leaks, passes a limit, has grown since the "
        "baseline, or has an incomplete trace. It compares each phase's peak of allocated bytes. "
        "PATH is as for report, or a .json file that report or fit wrote.",
    .options = options,
    .example = "traces/ --baseline memory.json --min-headroom 1G",
    .main = check_main,
};
