/* vlmtrace pack: writes a launch as one zip file, checks it, and says what it holds. */
#include "analyzer/pack/pack.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/pack/scrub.h"
#include "analyzer/render/terminal.h"
#include "common/settings/settings.h"

static const char help[] =
    "usage: vlmtrace pack [OPTION...] [PATH...]\n\n"
    "Makes one zip file of a launch, to attach to a bug report: its traces and a\n"
    "report.md, without home folders, user names or host names. Every command reads\n"
    "it. PATH is as for report.\n\n"
    "  -o, --output FILE    the default is vlmtrace-ID.zip\n"
    "  --anonymize          also hide the names of models and of your own code\n"
    "  --max-size SIZE      thin the history to fit; the default is GitHub's 25 MB\n"
    "  --launch ID          the launch to pack; the start of its id is enough\n\n"
    "example: vlmtrace pack traces/ -o oom.zip\n";

struct request {
    struct choice choice;
    const char *output;
    uint64_t limit_bytes;
    bool anonymizes;
};

static struct request parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},   {"anonymize", no_argument, NULL, 'a'},
        {"max-size", required_argument, NULL, 's'}, {"launch", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},           {0}};
    struct request request = {.limit_bytes = 25000000 - 1};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            print_help_and_exit(help);
        else if (option == 'o')
            request.output = output_check(optarg);
        else if (option == 'a')
            request.anonymizes = true;
        else if (option == 'l')
            request.choice.launch = optarg;
        else if (!setting_parse_size(optarg, &request.limit_bytes))
            die(EXIT_WRONG_CALL, "--max-size takes a size such as 10M, not '%s'", optarg);
    }
    if (request.output && !strcmp(request.output, "-") && isatty(STDOUT_FILENO))
        die(EXIT_WRONG_CALL, "a zip file cannot be shown on a terminal; name a file with -o");
    return request;
}

static const char *lead_of(const struct postmortem *report)
{
    return report->findings.count ? report->findings.items[0].id : "none";
}

/* As its receiver will. Returns NULL if it cannot. */
static const struct postmortem *read_back(const struct pack *pack)
{
    int fd = memfd_create("pack", MFD_CLOEXEC);
    char *path = (char *)format("/proc/self/fd/%d", fd);
    if (fd < 0 || write(fd, pack->bytes, pack->size) != (ssize_t)pack->size || access(path, R_OK))
        return NULL;
    return choice_report(&(struct choice){0}, &path, 1);
}

/* Returns NULL, or how the copy's report differs. */
static const char *compare(const struct postmortem *copy, const struct postmortem *original)
{
    if (copy->outcome != original->outcome || strcmp(lead_of(copy), lead_of(original)) != 0)
        return format("its traces lead to '%s' (%s), and the original's to '%s' (%s)",
                      lead_of(copy), outcome_names[copy->outcome], lead_of(original),
                      outcome_names[original->outcome]);
    for (size_t i = 0; i < original->summary->gpus.count; i++) {
        const struct gpu_snapshot *gpu = original->gpus[i];
        bool is_found = false;
        for (size_t j = 0; j < copy->summary->gpus.count; j++)
            is_found |= !memcmp(&copy->gpus[j]->usage, &gpu->usage, sizeof gpu->usage);
        if (!is_found)
            return format("its traces give other figures for GPU %u", gpu->gpu->ordinal);
    }
    return NULL;
}

static const char *privacy(bool anonymizes)
{
    return anonymizes
               ? "Secrets, home folders, user and host names, and the names of models and of "
                 "the user's own code were removed."
               : "Secrets, home folders, and user and host names were removed.";
}

static void describe(FILE *out, const struct request *request, const struct postmortem *report,
                     const struct pack *pack)
{
    size_t count = report->summary->launch->traces.count;
    paragraph(out, "", 2,
              format("%s (%s) holds report.md and %zu trace%s of launch %s (%s).",
                     keep_clean(request->output, strlen(request->output)), BYTES(pack->size), count,
                     count == 1 ? "" : "s", report->summary->launch->id,
                     outcome_names[report->outcome]));
    paragraph(out, "  ", 4,
              pack->is_thinned
                  ? "Its history was thinned to fit. The cause and its figures are kept."
              : report->summary->is_complete
                  ? "It has every event of those traces."
                  : "It has all that those traces have, but they are incomplete: see its notes.");
    paragraph(out, "  ", 4, privacy(request->anonymizes));
    paragraph(out, "  ", 4,
              request->anonymizes
                  ? "It still shows flags, versions, sizes, GPUs, and the model's shapes."
                  : "It still shows the command, the model, and the names of files and functions; "
                    "--anonymize hides those.");
}

static const char *unused_name(const struct launch_files *launch, bool anonymizes)
{
    char *id = keep(strdup(launch->id));
    for (char *at = id; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '-';
    const char *stem = format("vlmtrace-%s%s", id, anonymizes ? "-anonymized" : "");
    const char *name = format("%s.zip", stem);
    struct stat status;
    for (unsigned number = 2; !lstat(name, &status); number++)
        name = format("%s.%u.zip", stem, number);
    return name;
}

int command_pack(int argc, char **argv)
{
    struct request request = parse_options(argc, argv);
    output_protect(request.output, argv + optind, (size_t)(argc - optind));
    const struct postmortem *original =
        choice_report(&request.choice, argv + optind, (size_t)(argc - optind));
    if (original->choice_note)
        warn("%s", original->choice_note);
    struct launch_files *launch = scrub_launch(original, request.anonymizes);
    const struct postmortem *report =
        postmortem_make(summary_make(launch), (struct moment){0}, NULL);
    struct pack pack = pack_make(report, request.limit_bytes, privacy(request.anonymizes));
    if (pack.size > request.limit_bytes)
        die(EXIT_UNREADABLE, "the post-mortem alone takes %s, which is over %s; raise --max-size",
            BYTES_BESIDE(pack.size, request.limit_bytes),
            BYTES_BESIDE(request.limit_bytes, pack.size));

    const struct postmortem *copy = read_back(&pack);
    const char *loss = copy && pack.is_thinned ? compare(copy, report) : NULL;
    if (loss)
        die(EXIT_UNREADABLE,
            "the post-mortem does not fit in %s: thinned that far, %s; raise --max-size",
            BYTES(request.limit_bytes), loss);

    if (!request.output)
        request.output = unused_name(launch, request.anonymizes);
    FILE *out = output_open(request.output);
    fwrite(pack.bytes, 1, pack.size, out);
    output_close(out, request.output);
    describe(strcmp(request.output, "-") ? stdout : stderr, &request, report, &pack);
    const char *difference = copy ? compare(copy, original) : "it could not be checked";
    if (difference)
        warn("%s; paste the original's `vlmtrace report --format markdown` beside it", difference);
    return EXIT_REPORTED;
}
