/* The vlmtrace command: picks the subcommand. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/cli/help.h"
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/suggest.h"
#include "analyzer/launcher/preload.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/labels/rules.h"
#include "vlmtrace_format.h"

#define COMMAND_ADDRESS(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};

static void print_library(void)
{
    const char *path = preload_find();
    if (!path)
        die(EXIT_UNREADABLE, "%s", preload_why_missing());
    if (preload_caveat(path))
        warn("%s", preload_caveat(path));
    puts(path);
}

/* Some file systems mark every file as executable. */
static bool may_hold_traces(const char *path)
{
    struct stat status;
    return !stat(path, &status) && (S_ISDIR(status.st_mode) || access(path, X_OK) ||
                                    text_matches("*" VLMT_SUFFIX "|*.zip|*.tar|*gz", path));
}

static const struct command *find_command(const char *word)
{
    text_list names = {0};
    for (size_t i = 0; commands[i]; i++) {
        if (!strcmp(word, commands[i]->name))
            return commands[i];
        *LIST_ADD(names) = commands[i]->name;
    }
    *LIST_ADD(names) = "--help";
    *LIST_ADD(names) = "--library";
    *LIST_ADD(names) = "--manual";
    *LIST_ADD(names) = "--version";
    const char *nearest = suggest_name(word, names);
    if (!nearest && may_hold_traces(word))
        nearest = format("report %s", word);
    die(EXIT_WRONG_CALL, "'%s' is not a command; %s", word,
        nearest ? format("did you mean 'vlmtrace %s'?", nearest)
                : "to trace a program, put 'vlmtrace run --' before it, or see vlmtrace --help");
}

static int dispatch(int argc, char **argv)
{
    if (argc > 1 && !strcmp(*argv, "help")) {
        help_print_command(find_command(argv[1]), stdout);
    } else if (text_matches("-h|--help|help", *argv)) {
        help_print_overview(commands, stdout);
    } else if (!strcmp(*argv, "--library")) {
        print_library();
    } else if (!strcmp(*argv, "--manual")) {
        help_print_manual(commands, stdout);
    } else if (text_matches("-V|--version|version", *argv)) {
        puts("vlmtrace " VLMTRACE_VERSION);
    } else {
        const struct command *command = find_command(*argv);
        if (rules_mistake())
            die(EXIT_UNREADABLE, "this build has a mistake in its rules: %s", rules_mistake());
        return command->main(options_parse(command, argc, argv));
    }
    return EXIT_REPORTED;
}

int main(int argc, char **argv)
{
    /* Left alone, glibc raises this until chunks are unpacked in the heap, which they fragment. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    if (argc < 2) {
        help_print_overview(commands, stderr);
        return EXIT_WRONG_CALL;
    }
    int status = dispatch(argc - 1, argv + 1);
    output_close(stdout, NULL);
    return status;
}
