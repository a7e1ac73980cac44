/* vlmtrace export: writes a launch in another viewer's format. */
#include "analyzer/render/export/export.h"

#include "analyzer/cli/commands.h"
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"

static const char help[] =
    "usage: vlmtrace export --to FORMAT [OPTION...] [PATH...]\n\n"
    "Writes a launch for another viewer. PATH is as for report.\n\n"
    "  --to perfetto        each phase over time, for ui.perfetto.dev\n"
    "  --to pytorch         a snapshot for pytorch.org/memory_viz, coloured by phase\n"
    "  --to folded          stacks and their bytes, for flamegraph.pl or speedscope\n"
    "  -o, --output FILE    the default is the standard output\n"
    "  --at MOMENT          as for report; the default is the failure, or the peak\n"
    "  --events N           for pytorch: how many events before that (default 20000)\n"
    "  --launch ID          the launch to export; the start of its id is enough\n"
    "  --rules FILE         tag the stacks again, with these rules first\n\n"
    "example: vlmtrace export --to perfetto traces/ -o memory.json\n";

static const char format_names[] = "perfetto|pytorch|folded";
static exporter *const exporters[] = {export_perfetto, export_pytorch, export_folded};

int command_export(int argc, char **argv)
{
    static const struct option options[] = {
        {"to", required_argument, NULL, 't'},     {"output", required_argument, NULL, 'o'},
        {"at", required_argument, NULL, 'a'},     {"events", required_argument, NULL, 'e'},
        {"launch", required_argument, NULL, 'l'}, {"rules", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},         {0}};
    struct export_request request = {.event_limit = 20000};
    struct choice choice = {0};
    exporter *export = NULL;
    const char *output = NULL;
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            print_help_and_exit(help);
        else if (option == 't')
            export = exporters[parse_choice("--to", format_names, optarg)];
        else if (option == 'o')
            output = output_check(optarg);
        else if (option == 'a')
            choice.at = optarg;
        else if (option == 'e')
            request.event_limit = parse_count("--events", optarg);
        else if (option == 'l')
            choice.launch = optarg;
        else
            choice.rules_text = read_rules(optarg);
    }
    if (!export)
        die(EXIT_WRONG_CALL, "export needs --to perfetto, --to pytorch or --to folded");
    output_protect(output, argv + optind, (size_t)(argc - optind));
    request.report = choice_report(&choice, argv + optind, (size_t)(argc - optind));
    if (request.report->choice_note)
        warn("%s", request.report->choice_note);
    if (!request.report->summary->is_complete)
        warn("the trace is incomplete; vlmtrace report says how");
    FILE *out = output_open(output);
    export(&request, out);
    output_close(out, output);
    return EXIT_REPORTED;
}
