/* vlmtrace pack: writes a launch as one zip file, checks it, and says what it holds. */
#include "analyzer/pack/pack.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/privacy/scrub.h"
#include "analyzer/render/terminal.h"

static struct {
    struct selection selection;
    const char *output;
    uint64_t limit_bytes;
    bool anonymizes;
} request = {.selection.keeps_names = true, .limit_bytes = 25000000 - 1};

static const struct command_option options[] = {
    {"output", "FILE", "the default is vlmtrace-ID.zip", 'o', .text = &request.output,
     .read = output_check},
    {"anonymize", NULL, "also hide the names of models and of your own code",
     .is_set = &request.anonymizes},
    {"max-size", "SIZE", "thin the history to fit; the default is GitHub's 25 MB",
     .bytes = &request.limit_bytes},
    {"launch", "ID", "the launch to pack; the start of its id is enough",
     .text = &request.selection.launch},
    {0},
};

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
    return select_report(&(struct selection){.keeps_names = true}, (struct operands){&path, 1});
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
    return anonymizes ? "Secrets, home folders, user and host names, addresses, and the names of "
                        "models and of the user's own code were removed."
                      : "Secrets, home folders, user and host names, and addresses were removed.";
}

static void describe(FILE *out, const struct postmortem *report, const struct pack *pack)
{
    size_t count = report->summary->launch->traces.count;
    paragraph(out, "", 2,
              format("%s (%s) holds report.md and %zu trace%s of launch %s (%s).",
                     keep_clean(request.output, strlen(request.output)), BYTES(pack->size), count,
                     count == 1 ? "" : "s", report->summary->launch->id,
                     outcome_names[report->outcome]));
    paragraph(out, "  ", 4,
              pack->is_thinned
                  ? "Its history was thinned to fit. The cause and its figures are kept."
              : report->summary->is_complete
                  ? "It has every event of those traces."
                  : "It has all that those traces have, but they are incomplete: see its notes.");
    paragraph(out, "  ", 4, privacy(request.anonymizes));
    paragraph(out, "  ", 4,
              request.anonymizes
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

static int pack_main(struct operands paths)
{
    if (request.output && !strcmp(request.output, "-") && isatty(STDOUT_FILENO))
        die(EXIT_WRONG_CALL, "a zip file cannot be shown on a terminal; name a file with -o");
    output_protect(request.output, paths);
    request.selection.reads_whole = true;
    const struct postmortem *original = select_report(&request.selection, paths);
    if (original->selection_note)
        warn("%s", original->selection_note);
    struct scrubber *scrubber = scrubber_new(&original->summary, 1, request.anonymizes);
    struct launch_files *launch = scrub_launch(scrubber, original->summary);
    replay_free(original->summary->replay);
    const struct postmortem *report = postmortem_of(launch, NULL);
    struct pack pack = pack_make(report, request.limit_bytes, privacy(request.anonymizes));
    replay_free(report->summary->replay);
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
    describe(strcmp(request.output, "-") ? stdout : stderr, report, &pack);
    const char *difference = copy ? compare(copy, original) : "it could not be checked";
    if (difference)
        warn("%s; paste the original's `vlmtrace report --format markdown` beside it", difference);
    return EXIT_REPORTED;
}

const struct command pack_command = {
    .name = "pack",
    .summary = "make one small zip file for a bug report",
    .usages = {"[OPTION...] [PATH...]"},
    .description = "Makes one zip file of a launch, to attach to a bug report: its traces and a "
                   "report.md, without home folders, user names or host names. Every command reads "
                   "it. PATH is as for report.",
    .options = options,
    .example = "traces/ -o oom.zip",
    .main = pack_main,
};
