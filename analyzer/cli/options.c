/* Options, their values, and suggestions. */
#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/amounts.h"
#include "common/base/text.h"
#include "common/labels/rules.h"

enum {
    MAX_WORD_BYTES = 32
};

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t distance(const char *typed, const char *name)
{
    size_t rows = strnlen(typed, MAX_WORD_BYTES), columns = strnlen(name, MAX_WORD_BYTES);
    size_t costs[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t *cost = &costs[i][j];
            *cost = i + j;
            if (i && j)
                *cost = smaller(costs[i - 1][j - 1] +
                                    (tolower((unsigned char)typed[i - 1]) != name[j - 1]),
                                smaller(costs[i - 1][j], costs[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
                *cost = smaller(*cost, costs[i - 2][j - 2] + 1);
        }
    }
    return costs[rows][columns];
}

const char *nearest_name(const char *word, text_list names)
{
    const char *nearest = NULL;
    size_t length = strlen(word), least = length < 5 ? 2 : 3;
    FOR_EACH (name, names) {
        bool is_part = length > 2 && !strncmp(word, *name, smaller(length, strlen(*name)));
        size_t cost = is_part ? 1 : distance(word, *name);
        if (cost < least) {
            least = cost;
            nearest = *name;
        }
    }
    return nearest;
}

static _Noreturn void refuse_option(const char *command, const char *word,
                                    const struct option *options)
{
    text_list names = {0};
    for (; options->name; options++)
        *LIST_ADD(names) = options->name;
    const char *name = format("%.*s", (int)strcspn(word, "="), word);
    const char *nearest = nearest_name(name + strspn(name, "-"), names);
    if (nearest && !strcmp(format("--%s", nearest), name))
        die(EXIT_WRONG_CALL, "%s takes no value; see vlmtrace %s --help", name, command);
    die(EXIT_WRONG_CALL, "%s is not an option of %s; %s", word, command,
        nearest ? format("did you mean --%s?", nearest)
                : format("see vlmtrace %s --help", command));
}

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    int first = optind, option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        die(EXIT_WRONG_CALL, "%s needs a value; see vlmtrace %s --help", argv[optind - 1], argv[0]);
    if (option != '?')
        return option;
    /* Within a word such as -format, getopt has not yet moved on. */
    bool has_moved = optind > first && *argv[optind - 1] == '-';
    refuse_option(argv[0], argv[has_moved || optind == argc ? optind - 1 : optind], options);
}

size_t parse_choice(const char *option, const char *choices, const char *word)
{
    text_list names = {0};
    const char *listed = "";
    for (const char *at = choices; *at; at += *at == '|') {
        const char *name = format("%.*s", (int)strcspn(at, "|"), at);
        if (!strcmp(name, word))
            return names.count;
        at += strlen(name);
        listed = format("%s%s%s", listed, !names.count ? "" : *at ? ", " : " or ", name);
        *LIST_ADD(names) = name;
    }
    const char *nearest = nearest_name(word, names);
    die(EXIT_WRONG_CALL, "%s takes %s, not '%s'%s", option, listed, word,
        nearest ? format("; did you mean %s?", nearest) : "");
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
    output_spare(path);
    struct rules *rules = need(rules_new());
    char *text = rules_add_file(rules, path, error);
    rules_free(rules);
    if (!text)
        die(EXIT_UNREADABLE, "%s", error);
    return keep(text);
}

void print_help_and_exit(const char *help)
{
    exit(fputs(help, stdout) < 0 || fflush(stdout));
}
