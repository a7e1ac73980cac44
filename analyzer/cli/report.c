/* vlmtrace report: chooses a launch and a moment, and renders the post-mortem. */
#include "analyzer/cli/commands.h"
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/render/render.h"

static const char help[] =
    "usage: vlmtrace report [OPTION...] [PATH...]\n\n"
    "Prints the post-mortem. A PATH is a trace, a folder, or a zip or tar.gz of one;\n"
    "the default is the folder that the tracer writes to. Of several launches, it\n"
    "takes the latest that ended badly, or else the latest.\n\n"
    "  --format FORMAT      text, json, markdown or html; the default is text, or\n"
    "                       what FILE's name ends in\n"
    "  -o, --output FILE    write the report to FILE\n"
    "  --at MOMENT          failure, peak, end, or a time such as 90s, 12m41s or\n"
    "                       04:00:40 (UTC); the default is the failure, or the peak\n"
    "  --launch ID          the launch to report; the start of its id is enough\n"
    "  --holders N          how many of the largest holders to list (default 5)\n"
    "  --model PATH         the model's folder, GGUF file or cached hub id, if the\n"
    "                       trace does not know its size\n"
    "  --rules FILE         tag the stacks again, with these rules first\n\n"
    "example: vlmtrace report traces/ --at peak --format json\n";

static const char format_names[] = "text|json|markdown|html";
static renderer *const renderers[] = {render_text, render_json, render_markdown, render_html};

struct request {
    struct choice choice;
    const char *format, *output;
    size_t holder_limit;
};

static const struct model *read_model(const char *path)
{
    struct model *model = keep_zeroed(1, sizeof *model);
    *model = model_from_path(path);
    return model;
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
    struct request request = {.holder_limit = DEFAULT_HOLDERS};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            print_help_and_exit(help);
        else if (option == 'f')
            request.format = optarg;
        else if (option == 'o')
            request.output = output_check(optarg);
        else if (option == 'a')
            request.choice.at = optarg;
        else if (option == 'l')
            request.choice.launch = optarg;
        else if (option == 'm')
            request.choice.model = read_model(optarg);
        else if (option == 'n')
            request.holder_limit = parse_count("--holders", optarg);
        else
            request.choice.rules_text = read_rules(optarg);
    }
    return request;
}

int command_report(int argc, char **argv)
{
    struct request request = parse_options(argc, argv);
    const char *name = request.format ? request.format : output_format(request.output);
    renderer *render = renderers[parse_choice("--format", format_names, name)];
    output_protect(request.output, argv + optind, (size_t)(argc - optind));
    struct postmortem *report =
        choice_report(&request.choice, argv + optind, (size_t)(argc - optind));
    report->holder_limit = request.holder_limit;
    FILE *out = output_open(request.output);
    render(report, out);
    output_close(out, request.output);
    return EXIT_REPORTED;
}
