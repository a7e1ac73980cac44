/* vlmtrace diff: finds two launches, and renders how they differ. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/render/render.h"
#include "common/settings/settings.h"

static const char help[] =
    "usage: vlmtrace diff [OPTION...] A B\n"
    "       vlmtrace diff [OPTION...] [FOLDER]\n\n"
    "Compares two launches by phase, holder and setting. A and B are each a trace, a\n"
    "folder, a packed file, or the id of a launch in the tracer's folder. Given one\n"
    "folder or none, it compares the last two launches there.\n\n"
    "  --format FORMAT      text (the default), json or html\n"
    "  -o, --output FILE    write the comparison to FILE\n"
    "  --at peak|end        the default is each launch's failure, or its peak\n"
    "  --launch ID          twice: the launches to take for A and for B\n"
    "  --holders N          how many of the holders that differ to list (default 5)\n\n"
    "example: vlmtrace diff worked/ failed/\n";

struct request {
    const char *format, *output, *ids[SIDE_COUNT];
    size_t id_count, holder_limit;
    struct moment moment;
};

static struct request parse_options(int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"at", required_argument, NULL, 'a'},
                                            {"launch", required_argument, NULL, 'l'},
                                            {"holders", required_argument, NULL, 'n'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct request request = {.holder_limit = DEFAULT_HOLDERS};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            print_help_and_exit(help);
        else if (option == 'f')
            request.format = optarg;
        else if (option == 'o')
            request.output = output_check(optarg);
        else if (option == 'n')
            request.holder_limit = parse_count("--holders", optarg);
        else if (option == 'l')
            request.ids[request.id_count++ % SIDE_COUNT] = optarg;
        else if (text_matches("failure|peak|end", optarg))
            request.moment.kind = (enum moment_kind)name_index(moment_names, AT_TIME, optarg);
        else
            die(EXIT_WRONG_CALL, "--at takes failure, peak or end, not '%s'", optarg);
    }
    if (request.id_count && request.id_count != SIDE_COUNT)
        die(EXIT_WRONG_CALL, "give --launch twice, for A and for B");
    if (argc - optind > SIDE_COUNT)
        die(EXIT_WRONG_CALL, "diff compares two launches, not %d", argc - optind);
    return request;
}

static struct launches find(char *const *paths, size_t count)
{
    struct launches launches = launches_require(paths, count);
    FOR_EACH (trouble, launches.unreadable)
        warn("skipped: %s", *trouble);
    return launches;
}

static bool is_id_in_own_folder(const char *word)
{
    char folder[PATH_MAX], *path = folder;
    if (!*word || !access(word, F_OK) || !setting_folder(folder) || access(folder, F_OK))
        return false;
    struct launches launches = launches_find(&path, 1);
    FOR_EACH (launch, launches.all)
        if (!strncmp(launch->id, word, strlen(word)))
            return true;
    return false;
}

static struct launch_summary *summarize_side(char *const *words, size_t count, const char *id,
                                             enum side side)
{
    if (count == SIDE_COUNT) {
        bool is_id = !id && is_id_in_own_folder(words[side]);
        struct launches launches = find(&words[side], !is_id);
        return choice_summary(&launches, is_id ? words[side] : id);
    }
    struct launches launches = side == SIDE_A ? find(words, count) : launches_require(words, count);
    if (launches.all.count < SIDE_COUNT)
        die(EXIT_WRONG_CALL, "there is only one launch, %s; name another to compare it with",
            choice_list_ids(&launches));
    return id ? choice_summary(&launches, id) : summary_make(&launches.all.items[SIDE_B - side]);
}

int command_diff(int argc, char **argv)
{
    static comparison_renderer *const renderers[] = {render_comparison_text, render_comparison_json,
                                                     render_comparison_html};
    struct request request = parse_options(argc, argv);
    const char *name = request.format ? request.format : output_format(request.output);
    if (!request.format && !strcmp(name, "markdown"))
        die(EXIT_WRONG_CALL, "diff writes no Markdown; name a .txt, .json or .html file");
    comparison_renderer *render = renderers[parse_choice("--format", "text|json|html", name)];
    output_protect(request.output, argv + optind, (size_t)(argc - optind));
    struct postmortem *reports[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct launch_summary *summary =
            summarize_side(argv + optind, (size_t)(argc - optind), request.ids[side], side);
        /* A profile run can be the peak, and has no KV cache to compare. */
        request.moment.is_once_started = request.moment.kind == AT_DEFAULT;
        reports[side] = postmortem_make(summary, request.moment, NULL);
        reports[side]->holder_limit = request.holder_limit;
    }
    struct comparison comparison = comparison_make(reports[SIDE_A], reports[SIDE_B]);
    FILE *out = output_open(request.output);
    render(&comparison, out);
    output_close(out, request.output);
    return EXIT_REPORTED;
}
