/* The vlmtrace command: picks the subcommand. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/options.h"
#include "analyzer/launcher/preload.h"
#include "common/base/text.h"
#include "common/base/version.h"

static const struct command {
    const char *name, *summary;
    int (*function)(int argc, char **argv);
} commands[] = {
    {"run", "trace a command, and print the post-mortem if it ends badly", command_run},
    {"report", "print the post-mortem of a trace or a folder of traces", command_report},
    {"list", "list the launches in a folder", command_list},
    {"diff", "compare two launches by phase, holder and setting", command_diff},
    {"top", "watch a running launch", command_top},
    {"pack", "make one small zip file for a bug report", command_pack},
    {"export", "write a launch for Perfetto, PyTorch's viewer or a flame graph", command_export},
    {"doctor", "check that tracing works on this machine", command_doctor},
};

static void print_help(FILE *out)
{
    fputs("vlmtrace tells what filled a GPU's memory, and why.\n\n"
          "usage: vlmtrace COMMAND [--help] ...\n"
          "       vlmtrace --library    prints the path for LD_PRELOAD\n"
          "       vlmtrace --version\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nexample: vlmtrace run -- vllm serve Qwen/Qwen2-VL-7B-Instruct\n", out);
}

static int print_library(void)
{
    const char *path = preload_find();
    if (!path)
        die(EXIT_UNREADABLE, "%s", preload_why_missing());
    if (preload_caveat(path))
        warn("%s", preload_caveat(path));
    return puts(path) < 0;
}

static const struct command *find_command(const char *word)
{
    text_list names = {0};
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (!strcmp(word, commands[i].name))
            return &commands[i];
        *LIST_ADD(names) = commands[i].name;
    }
    *LIST_ADD(names) = "--help";
    *LIST_ADD(names) = "--library";
    *LIST_ADD(names) = "--version";
    const char *nearest = nearest_name(word, names);
    if (!nearest && !access(word, F_OK))
        nearest = format("report %s", word);
    die(EXIT_WRONG_CALL, "'%s' is not a command; %s", word,
        nearest ? format("did you mean 'vlmtrace %s'?", nearest) : "see vlmtrace --help");
}

int main(int argc, char **argv)
{
    /* Left alone, glibc raises this until chunks are unpacked in the heap, which they fragment. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_WRONG_CALL;
    }
    if (argc > 2 && !strcmp(argv[1], "help"))
        return find_command(argv[2])->function(2, (char *[]){argv[2], "--help", NULL});
    if (text_matches("-h|--help|help", argv[1]))
        print_help(stdout);
    else if (!strcmp(argv[1], "--library"))
        return print_library();
    else if (text_matches("-V|--version|version", argv[1]))
        puts("vlmtrace " VLMTRACE_VERSION);
    else
        return find_command(argv[1])->function(argc - 1, argv + 1);
    return 0;
}
