/* vlmtrace report: chooses a launch and a moment, and renders the post-mortem. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/choice.h"
#include "analyzer/commands.h"
#include "analyzer/output.h"
#include "analyzer/render.h"
#include "analyzer/times.h"
#include "common/text.h"

static const char help[] =
    "usage: vlmtrace report [OPTION...] [PATH...]\n\n"
    "Prints the post-mortem. A PATH is a trace or a folder; the default is the folder\n"
    "that the tracer writes to. Of several launches, it takes the latest that ended\n"
    "badly, or else the latest.\n\n"
    "  --format text|json   the default is text\n"
    "  -o, --output FILE    write the report to FILE\n"
    "  --at MOMENT          failure, peak, end, or a time such as 90s, 12m41s or\n"
    "                       04:00:40 (UTC); the default is the failure, or the peak\n"
    "  --launch ID          the launch to report; the start of its id is enough\n"
    "  --holders N          how many of the largest holders to list (default 5)\n"
    "  --model PATH         the model's folder, GGUF file or cached hub id, if the\n"
    "                       trace does not know its size\n"
    "  --rules FILE         tag the stacks again, with these rules first\n\n"
    "example: vlmtrace report traces/ --at peak --format json\n";

static const struct {
    const char *name;
    renderer *render;
} formats[] = {{"text", render_text}, {"json", render_json}};

struct request {
    renderer *render;
    const char *output, *at, *launch, *rules_text;
    const struct model *model;
    size_t holder_limit;
};

static renderer *parse_format(const char *name)
{
    for (size_t i = 0; i < COUNT(formats); i++)
        if (!strcmp(formats[i].name, name))
            return formats[i].render;
    die(EXIT_WRONG_CALL, "--format takes text or json, not '%s'", name);
}

static const struct model *read_model(const char *path)
{
    struct model *model = keep_zeroed(1, sizeof *model);
    *model = model_from_path(path);
    return model;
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

static struct request parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        {"at", required_argument, NULL, 'a'},
        {"launch", required_argument, NULL, 'l'},
        {"holders", required_argument, NULL, 'n'},
        {"rules", required_argument, NULL, 'r'},
        {"model", required_argument, NULL, 'm'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.render = render_text, .holder_limit = DEFAULT_HOLDERS};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            exit(fputs(help, stdout) < 0);
        else if (option == 'f')
            request.render = parse_format(optarg);
        else if (option == 'o')
            request.output = output_check(optarg);
        else if (option == 'a')
            request.at = optarg;
        else if (option == 'l')
            request.launch = optarg;
        else if (option == 'm')
            request.model = read_model(optarg);
        else if (option == 'n')
            request.holder_limit = parse_count("--holders", optarg);
        else
            request.rules_text = read_rules(optarg);
    }
    parse_moment(request.at, 0);
    return request;
}

static void explain_choice(struct postmortem *report, const struct launches *launches,
                           const struct request *request)
{
    report->launch_count = launches->all.count;
    if (launches->all.count > 1 && !request->launch)
        *LIST_ADD(report->notes) = format(
            "of %zu launches, this is the latest%s; --launch ID picks another (newest first: %s)",
            launches->all.count, survey_ended_badly(report->survey) ? " that ended badly" : "",
            choice_list_ids(launches));
    FOR_EACH (trouble, launches->unreadable)
        if (!strstr(*trouble, launch_tag(report->survey->launch->id).text))
            warn("skipped: %s", *trouble);
}

int command_report(int argc, char **argv)
{
    struct request request = parse_options(argc, argv);
    struct launches launches = launches_require(argv + optind, (size_t)(argc - optind));
    struct survey *survey = choice_survey(&launches, request.launch, request.rules_text);
    uint64_t start_us = survey->launch->start_us;
    struct moment moment = parse_moment(request.at, start_us);
    if (moment.kind == AT_TIME &&
        (moment.time_us + SECOND_US < start_us || moment.time_us > survey->end_us + SECOND_US))
        die(EXIT_WRONG_CALL, "--at %s is outside the launch, which ran for %s from %s", request.at,
            time_span(survey->end_us - start_us), time_readable(start_us));

    struct postmortem *report = postmortem_make(survey, moment, request.model);
    report->holder_limit = request.holder_limit;
    explain_choice(report, &launches, &request);
    FILE *out = output_open(request.output);
    request.render(report, out);
    output_close(out, request.output);
    return EXIT_REPORTED;
}

bool report_after_run(const char *folder, const char *id)
{
    if (access(folder, F_OK))
        return false;
    struct launches launches = launches_find((char *const *)&folder, 1);
    FOR_EACH (launch, launches.all) {
        if (strcmp(launch->id, id) != 0)
            continue;
        struct survey *survey = survey_launch(launch, NULL);
        if (survey_ended_badly(survey)) {
            struct postmortem *report = postmortem_make(survey, (struct moment){0}, NULL);
            report->holder_limit = DEFAULT_HOLDERS;
            fputc('\n', stderr);
            render_text(report, stderr);
        }
        return true;
    }
    return false;
}
