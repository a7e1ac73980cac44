/* A command as data. Its parsing, its --help and its part of the manual all come from this. */
#pragma once

#include <stdint.h>

#include "analyzer/base/list.h"

struct command_option {
    const char *name;       /* without its dashes */
    const char *value_name; /* NULL for a switch */
    const char *help;       /* NULL keeps it out of the help and the manual */
    char letter;            /* or 0 */

    /* Where the value goes: one of these is set. */
    bool *is_set;
    size_t *count;
    uint64_t *bytes;
    const char **text;
    text_list *texts;     /* each time that it is given */
    const char *variable; /* of the environment */

    const char *one_of;               /* if set, the values allowed, as in "text|json" */
    const char *(*list_values)(void); /* gives those instead */
    const char *(*read)(
        const char *value);   /* if set, gives the text to keep, or ends the command */
    const char *switch_value; /* what a switch sets its variable to */
};

/* The words that are no options. They end in NULL. */
struct operands {
    char **words;
    size_t count;
};

struct command {
    const char *name, *summary;
    const char *usages[2]; /* what follows the name; the second may be NULL */
    const char *description;
    const struct command_option *options;  /* up to a row with no name; --help needs none */
    const char *example;                   /* what follows the name */
    bool takes_a_command;                  /* so its own options end at the first operand */
    int (*main)(struct operands operands); /* returns the exit status */
};

/* In the order of the help. Each is NAME_command, in NAME.c. */
#define COMMANDS(X) \
    X(run)          \
    X(report)       \
    X(fit)          \
    X(list)         \
    X(diff)         \
    X(top)          \
    X(metrics)      \
    X(check)        \
    X(pack)         \
    X(export)       \
    X(doctor)

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)
