/* Tells what a command line starts, from its words alone. */
#pragma once

#include "common/engines/engines.h"

/* Stands for what a recorded command leaves out. */
#define REDACTED "REDACTED"

/* Positions count from 0, the program. */
struct command_parts {
    const struct engine *engine; /* whose flags it takes, or NULL */
    bool names_engine;           /* if not, only a telltale flag shows that */
    bool is_server;              /* that engine's, with OpenAI's API */
    bool is_wrapper;             /* a shell, or a program such as `timeout` */
    bool is_launcher;            /* of ranks */
    bool is_code;                /* its interpreter was given code, not a script */

    int options_end; /* of its interpreter's own options, which begin at 1 */
    int script;      /* or module, that its interpreter runs; or 0 */
    int target;      /* the same, or else what a wrapper or a launcher is to start */
    int arguments;   /* the first word after the target and its subcommand */
    bool takes_model;
};

/* The letters of an interpreter's options that may have a value glued to them, as in -Xdev. */
#define COMMAND_GLUED_OPTIONS "cWXo"

struct command_parts command_read(int argc, char *const *argv);

/* Whether a word could be the name of a file or a model, and is no sentence and no URL. */
bool command_is_path(const char *word);

/* The words of a line that text_shell_quote has quoted. Free `words`; it is NULL without memory. */
struct command_words {
    char **words;
    int count;
};
struct command_words command_split(const char *line);
