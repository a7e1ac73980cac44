/* Finds a command's script, its subcommand and its engine. */
#include "common/engines/command.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define MODULE_LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

enum {
    MAX_PATH_BYTES = 1024,
    MAX_SUBCOMMAND_BYTES = 32,
    MAX_OPTION_LETTERS = 6
};

static const char scripts[] = "*.py|*.sh|*.js|*.mjs|*.pl|*.rb|*.lua|*.jl";

static const struct interpreter {
    const char *programs, *long_switches;
    const char *switches, *with_value, *with_code, *with_module; /* the letters of its options */
} interpreters[] = {
    {"python*|pypy*|ipython*", "", "bBdEiIOPqRsSuvx", "WX", "c", "m"},
    {"sh|bash|dash|zsh|ash|ksh|fish|csh|tcsh", "--login|--norc|--noprofile|--posix", "aefilmnuvxE",
     "oO", "cs", ""},
};

bool command_is_path(const char *word)
{
    size_t length = 0;
    while ((unsigned char)word[length] >= ' ')
        length++;
    bool is_rooted = text_matches("/*|./*|../*|~/*", word);
    return length && !word[length] && length <= MAX_PATH_BYTES && *word != '-' &&
           !text_matches("*://*|*:*@*|*?*|* -*|*{*|*\"*", word) &&
           (is_rooted || !strpbrk(word, " ="));
}

static bool is_module(const char *word)
{
    return *word && !word[strspn(word, MODULE_LETTERS)] && strlen(word) <= MAX_PATH_BYTES;
}

/* Stops, with no script, at whatever it does not understand. */
static void read_options(struct command_parts *command, const struct interpreter *interpreter,
                         int argc, char *const *argv)
{
    for (int i = 1; i < argc; command->options_end = ++i) {
        const char *word = argv[i], *next = i + 1 < argc ? argv[i + 1] : "-";
        if (*word != '-') {
            command->script = command_is_path(word) ? i : 0;
            return;
        }
        const char *last = word + 1 + strspn(word + 1, interpreter->switches);
        command->is_code = !word[1] || (*last && strchr(interpreter->with_code, *last));
        if (!word[1] || last - word > MAX_OPTION_LETTERS)
            return;
        if (!*last || text_matches(interpreter->long_switches, word))
            continue;
        bool is_glued = last[1];
        if (is_glued && (last != word + 1 || !strchr(COMMAND_GLUED_OPTIONS "m", *last)))
            return;
        if (command->is_code) {
            command->options_end = i + 1;
            return;
        }
        if (strchr(interpreter->with_module, *last) && is_module(is_glued ? last + 1 : next)) {
            command->options_end = command->script = i + !is_glued;
            return;
        }
        if (!strchr(interpreter->with_value, *last) || (!is_glued && *next == '-'))
            return;
        i += !is_glued;
    }
}

static bool is_command(const struct engine_command *known, const char *name, int count,
                       char *const *following)
{
    if (!text_matches(known->program, strchr(known->program, '/') ? name : text_base_name(name)))
        return false;
    for (int i = 0; known->subcommand[i]; i++)
        if (i >= count || strcmp(known->subcommand[i], following[i]) != 0)
            return false;
    return true;
}

static bool read_engine(struct command_parts *command, const char *name, int at, int argc,
                        char *const *argv)
{
    if (!command_is_path(name))
        return false;
    FOR_ENGINES (engine) {
        for (const struct engine_command *known = engine->commands; known; known = known->next) {
            if (!is_command(known, name, argc - at - 1, argv + at + 1))
                continue;
            command->engine = engine;
            command->names_engine = true;
            command->takes_model = known->takes_model;
            command->is_server = known->is_server;
            command->target = at;
            command->arguments = at + 1;
            for (const char *const *word = known->subcommand; *word; word++)
                command->arguments++;
            return true;
        }
    }
    return false;
}

/* The options of wrappers and launchers are not known, so their target is the first likely word. */
static void find_target(struct command_parts *command, int argc, char *const *argv)
{
    for (int i = command->arguments; i < argc; i++) {
        const char *word = argv[i];
        if (strpbrk(word, " =") || !command_is_path(word) || !strcmp(word, REDACTED))
            continue;
        if (read_engine(command, word, i, argc, argv))
            return;
        if (text_matches(scripts, word) || (!strcmp(argv[i - 1], "-m") && is_module(word))) {
            command->target = i;
            command->arguments = i + 1;
            return;
        }
    }
}

static const struct engine *engine_by_telltale(int count, char *const *words)
{
    FOR_ENGINES (engine) {
        FOR_SETTINGS (setting, engine) {
            for (int i = 0; setting->is_telltale && i < count && strcmp(words[i], "--") != 0; i++)
                if (engine_find_exactly(engine, words[i], strcspn(words[i], "=")) == setting)
                    return engine;
        }
    }
    return NULL;
}

/* A program's first argument, where nothing is known of the program. */
static bool is_subcommand_or_script(const char *word)
{
    bool is_plain = *word && strchr(LOWER, *word) && !word[strspn(word, LOWER "-_")] &&
                    strlen(word) <= MAX_SUBCOMMAND_BYTES;
    return is_plain || (text_matches(scripts, word) && command_is_path(word));
}

struct command_parts command_read(int argc, char *const *argv)
{
    struct command_parts command = {.options_end = 1};
    if (argc < 1)
        return command;
    const char *program = text_base_name(argv[0] + (*argv[0] == '-' /* a login shell */));
    const struct interpreter *interpreter = NULL;
    for (size_t i = 0; i < COUNT(interpreters) && !text_matches(scripts, program); i++)
        if (text_matches(interpreters[i].programs, program) && command_is_path(argv[0]))
            interpreter = &interpreters[i];
    if (interpreter)
        read_options(&command, interpreter, argc, argv);

    command.target = command.script;
    command.arguments = command.script ? command.script + 1 : command.options_end;
    const char *name = argv[command.script];
    name += command.script && *name == '-' ? strlen("-m") : 0;
    bool starts_another = engines_list(LIST_WRAPPERS, text_base_name(name));
    command.is_wrapper = starts_another || engines_list(LIST_WRAPPERS, program);
    command.is_launcher = engines_list(LIST_LAUNCHERS, text_base_name(name));
    if (read_engine(&command, name, command.script, argc, argv))
        return command;

    if ((command.script || !interpreter) && command_is_path(name)) {
        if (starts_another || command.is_launcher)
            find_target(&command, argc, argv);
        else if (!interpreter && !text_matches(scripts, name) && argc > 1)
            command.arguments += is_subcommand_or_script(argv[1]);
    }
    if (!command.engine)
        command.engine = engine_by_telltale(argc - command.arguments, argv + command.arguments);
    return command;
}

struct command_words command_split(const char *line)
{
    size_t size = strlen(line) + 1, most = size / 2 + 1;
    struct command_words split = {.words = malloc(most * sizeof(char *) + size)};
    char *rest = split.words ? memcpy(split.words + most, line, size) : NULL;
    while (rest && (split.words[split.count] = text_next_word(&rest)))
        split.count++;
    return split;
}
