/* The vlmtrace command: picks the subcommand, and reads options for it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/commands.h"
#include "analyzer/support.h"
#include "common/rules.h"
#include "common/text.h"
#include "common/version.h"

static const struct command {
    const char *name, *summary;
    int (*function)(int argc, char **argv);
} commands[] = {
    {"run", "trace a command, and print the post-mortem if it ends badly", command_run},
    {"report", "print the post-mortem of a trace or a folder of traces", command_report},
    {"list", "list the launches in a folder", command_list},
    {"diff", "compare two launches by phase, holder and setting", command_diff},
};

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        die(EXIT_WRONG_CALL, "%s needs a value; see vlmtrace %s --help", argv[optind - 1], argv[0]);
    if (option == '?')
        die(EXIT_WRONG_CALL, "%s is not an option of %s; see vlmtrace %s --help",
            text_matches("--*", argv[optind - 1]) ? argv[optind - 1] : format("-%c", optopt),
            argv[0], argv[0]);
    return option;
}

bool wants_json(const char *name)
{
    if (!text_matches("text|json", name))
        die(EXIT_WRONG_CALL, "--format takes text or json, not '%s'", name);
    return *name == 'j';
}

size_t parse_count(const char *option, const char *text)
{
    if (!*text || text[strspn(text, "0123456789")])
        die(EXIT_WRONG_CALL, "%s takes a number, not '%s'", option, text);
    return strtoul(text, NULL, 10);
}

const char *read_rules(const char *path)
{
    char error[RULES_ERROR_SIZE];
    struct rules *rules = need(rules_new());
    char *text = rules_add_file(rules, path, error);
    rules_free(rules);
    if (!text)
        die(EXIT_UNREADABLE, "%s", error);
    return keep(text);
}

static void print_help(FILE *out)
{
    fputs("vlmtrace tells what filled a GPU's memory, and why.\n\n"
          "usage: vlmtrace COMMAND [--help] ...\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_WRONG_CALL;
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (!strcmp(argv[1], commands[i].name))
            return commands[i].function(argc - 1, argv + 1);
    if (text_matches("-h|--help|help", argv[1]))
        print_help(stdout);
    else if (text_matches("-V|--version", argv[1]))
        puts("vlmtrace " VLMTRACE_VERSION);
    else
        die(EXIT_WRONG_CALL, "'%s' is not a command; see vlmtrace --help", argv[1]);
    return 0;
}
