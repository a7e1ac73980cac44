/* Gives a command's table to getopt, and stores what it finds. */
#include "analyzer/cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/cli/help.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/suggest.h"
#include "common/base/text.h"
#include "common/labels/rules.h"
#include "common/settings/settings.h"

/* getopt returns an option's letter, or else this plus its row's index. */
enum {
    FIRST_ROW_CODE = 256
};

static text_list split(const char *one_of)
{
    text_list names = {0};
    for (char *rest = keep(strdup(one_of)); rest;)
        *LIST_ADD(names) = strsep(&rest, "|");
    return names;
}

static int options_index(const char *one_of, const char *word)
{
    text_list names = split(one_of);
    FOR_EACH (name, names)
        if (!strcmp(*name, word))
            return (int)(name - names.items);
    return -1;
}

const char *options_read_rules(const char *path)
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

static const char *values_of(const struct command_option *row)
{
    return row->list_values ? row->list_values() : row->one_of;
}

static _Noreturn void refuse_value(const struct command_option *row, const char *value)
{
    text_list names = split(values_of(row));
    const char *listed = "", *nearest = suggest_name(value, names);
    for (size_t i = 0; i < names.count; i++)
        listed = format("%s%s%s", listed,
                        !i                    ? ""
                        : i + 1 < names.count ? ", "
                                              : " or ",
                        names.items[i]);
    die(EXIT_WRONG_CALL, "--%s takes %s, not '%s'%s", row->name, listed, value,
        nearest ? format("; did you mean %s?", nearest) : "");
}

static void store(const struct command_option *row, const char *value)
{
    if (values_of(row) && options_index(values_of(row), value) < 0)
        refuse_value(row, value);
    if (row->count && (!*value || value[strspn(value, "0123456789")]))
        die(EXIT_WRONG_CALL, "--%s takes a number, not '%s'", row->name, value);
    if (row->bytes && !setting_parse_size(value, row->bytes))
        die(EXIT_WRONG_CALL, "--%s takes a size such as 10M, not '%s'", row->name, value);
    if (row->read)
        value = row->read(value);

    if (row->is_set)
        *row->is_set = true;
    else if (row->count)
        *row->count = strtoul(value, NULL, 10);
    else if (row->text)
        *row->text = value;
    else if (row->texts)
        *LIST_ADD(*row->texts) = value;
    else if (row->variable)
        setenv(row->variable, row->value_name ? value : row->switch_value, 1);
}

static _Noreturn void refuse_option(const char *command, const char *word,
                                    const struct option *options)
{
    text_list names = {0};
    for (; options->name; options++)
        *LIST_ADD(names) = options->name;
    const char *name = format("%.*s", (int)strcspn(word, "="), word);
    const char *nearest = suggest_name(name + strspn(name, "-"), names);
    if (nearest && !strcmp(format("--%s", nearest), name))
        die(EXIT_WRONG_CALL, "%s takes no value; see vlmtrace %s --help", name, command);
    die(EXIT_WRONG_CALL, "%s is not an option of %s; %s", word, command,
        nearest ? format("did you mean --%s?", nearest)
                : format("see vlmtrace %s --help", command));
}

static int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    int first = optind, code = getopt_long(argc, argv, letters, options, NULL);
    if (code == ':')
        die(EXIT_WRONG_CALL, "%s needs a value; see vlmtrace %s --help", argv[optind - 1], argv[0]);
    if (code != '?')
        return code;
    /* Within a word such as -format, getopt has not yet moved on. */
    bool has_moved = optind > first && *argv[optind - 1] == '-';
    refuse_option(argv[0], argv[has_moved || optind == argc ? optind - 1 : optind], options);
}

struct operands options_parse(const struct command *command, int argc, char **argv)
{
    LIST(struct option) options = {0};
    const char *letters = command->takes_a_command ? "+:h" : ":h";
    for (const struct command_option *row = command->options; row->name; row++) {
        int code = row->letter ? row->letter : FIRST_ROW_CODE + (int)options.count;
        *LIST_ADD(options) = (struct option){row->name, row->value_name != NULL, NULL, code};
        if (row->letter)
            letters = format("%s%c%s", letters, row->letter, row->value_name ? ":" : "");
    }
    *LIST_ADD(options) = (struct option){"help", no_argument, NULL, 'h'};
    *LIST_ADD(options) = (struct option){0};

    for (int code; (code = next_option(argc, argv, letters, options.items)) != -1;) {
        if (code == 'h') {
            help_print_command(command, stdout);
            output_close(stdout, NULL);
            exit(EXIT_REPORTED);
        }
        FOR_EACH (option, options)
            if (option->val == code)
                store(&command->options[option - options.items], optarg);
    }
    /* Editors and chat programs turn two hyphens into an en or em dash. */
    for (int i = optind; i < (command->takes_a_command && optind < argc ? optind + 1 : argc); i++)
        if (text_matches("\u2013*|\u2014*", argv[i]) && access(argv[i], F_OK))
            die(EXIT_WRONG_CALL,
                "%s begins with a long dash; an option takes hyphens, as in --help", argv[i]);
    return (struct operands){argv + optind, (size_t)(argc - optind)};
}
