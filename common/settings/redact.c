/* Walks a command's words, and writes those that are on the list. */
#include "common/settings/redact.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/engines/command.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

/* Beyond these, a word is more likely a key or a sentence than a flag. */
enum {
    MAX_FLAG_BYTES = 64,
    MAX_FLAG_WORD_BYTES = 20,
    MAX_FLAG_DIGITS = 3
};

struct flag {
    const char *name;
    size_t length;      /* of its name */
    size_t keys_length; /* of the dotted keys that follow that */
};

struct redactor {
    FILE *out;
    const struct engine *engine; /* that the command names, or NULL */
    bool has_written, is_after_mark, has_failed;

    /* What the next word may be. */
    struct flag flag; /* the value of this, if it has a name */
    bool is_text;     /* a value that is not kept, whatever it looks like */
    bool is_model;
    bool is_past_flags;
};

/* Writes `length` bytes of `start`, and `end`, as one word. */
static void put(struct redactor *redactor, const char *start, size_t length, const char *end)
{
    char *word;
    if (asprintf(&word, "%.*s%s", (int)length, start, end) < 0)
        word = NULL;
    char *quoted = word ? text_shell_quote(word) : NULL;
    bool is_mark = word && !strcmp(word, REDACTED);
    if (!is_mark || !redactor->is_after_mark)
        redactor->has_failed |=
            !quoted || fprintf(redactor->out, "%s%s", redactor->has_written ? " " : "", quoted) < 0;
    redactor->has_written = true;
    redactor->is_after_mark = is_mark;
    free(quoted);
    free(word);
}

static void keep_word(struct redactor *redactor, const char *word)
{
    put(redactor, "", 0, word);
}

/* After a word that is not understood, nothing tells which is the model. */
static void leave_out(struct redactor *redactor)
{
    keep_word(redactor, REDACTED);
    redactor->is_model = false;
}

/* A program that names no engine may still use one, and take its flags. Not its shortest ones,
 * though: those mean something else to each program. */
static const struct engine_setting *find(const struct engine *named, const struct engine *engine,
                                         struct flag flag)
{
    if (named)
        return engine == named ? engine_find(engine, flag.name, flag.length) : NULL;
    const struct engine_setting *setting = engine_find_exactly(engine, flag.name, flag.length);
    bool is_short = flag.name[0] == '-' && flag.name[1] != '-';
    return setting && is_short && (flag.length == 2 || setting->type == VALUE_PATH) ? NULL
                                                                                    : setting;
}

/* Returns the first setting that has the flag and its keys, or NULL. */
static const struct engine_setting *setting_of(const struct engine *named, struct flag flag)
{
    for (const struct engine *engine = engines_general(); engine; engine = engine->next) {
        const struct engine_setting *setting = find(named, engine, flag);
        if (setting && kept_keys(setting, flag.name + flag.length, flag.keys_length))
            return setting;
    }
    return NULL;
}

/* Engines may share a flag, and differ in its values. */
static char *value_of(const struct engine *named, struct flag flag, const char *value)
{
    char *kept = NULL;
    for (const struct engine *engine = engines_general(); engine && !kept; engine = engine->next) {
        const struct engine_setting *setting = find(named, engine, flag);
        if (setting && kept_keys(setting, flag.name + flag.length, flag.keys_length))
            kept = kept_value(setting, value);
    }
    return kept;
}

static bool lists(const struct redactor *redactor, enum engine_list list, struct flag flag)
{
    char name[MAX_FLAG_BYTES + 1];
    snprintf(name, sizeof name, "%.*s", (int)flag.length, flag.name);
    return engine_lists(redactor->engine ? redactor->engine : engines_general(), list, name);
}

static bool has_shape_of_flag(struct flag flag)
{
    const char *name = flag.name;
    if (name[1] != '-')
        return flag.length == 2 && strchr(LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ", name[1]);
    size_t digits = 0, run = 0;
    for (size_t i = 2; i < flag.length; i++) {
        digits += strchr(DIGITS, name[i]) != NULL;
        run = strchr("-_", name[i]) ? 0 : run + 1;
        if (!strchr(i == 2 ? LOWER : LOWER DIGITS "-_", name[i]) || digits > MAX_FLAG_DIGITS ||
            run > MAX_FLAG_WORD_BYTES)
            return false;
    }
    return flag.length > 2;
}

static bool is_flag(const struct redactor *redactor, struct flag flag)
{
    if (*flag.name != '-' || flag.length > MAX_FLAG_BYTES)
        return false;
    flag.keys_length = 0;
    return has_shape_of_flag(flag) || setting_of(redactor->engine, flag) ||
           lists(redactor, LIST_OTHER_FLAGS, flag) || lists(redactor, LIST_OTHER_OPTIONS, flag);
}

static struct flag flag_in(const char *word)
{
    size_t length = strcspn(word, ".=");
    return (struct flag){word, length, strcspn(word + length, "=")};
}

static void take_flag(struct redactor *redactor, struct flag flag)
{
    const struct engine_setting *setting = setting_of(redactor->engine, flag);
    const char *equals = flag.name + flag.length + flag.keys_length;
    if (!setting || engine_setting_has_role(setting, ROLE_MODEL))
        redactor->is_model = false;
    if (flag.keys_length && !setting) {
        put(redactor, flag.name, flag.length, *equals ? "." REDACTED "=" REDACTED : "." REDACTED);
    } else if (*equals) {
        char *kept = value_of(redactor->engine, flag, equals + 1);
        put(redactor, flag.name, (size_t)(equals + 1 - flag.name), kept ? kept : REDACTED);
        free(kept);
    } else {
        keep_word(redactor, flag.name);
        redactor->flag = setting && setting->type != VALUE_SWITCH ? flag : (struct flag){0};
        redactor->is_text = !setting && lists(redactor, LIST_OTHER_OPTIONS, flag);
    }
}

static void take_argument(struct redactor *redactor, const char *word)
{
    struct flag before = redactor->flag;
    bool is_text = redactor->is_text || redactor->is_past_flags;
    char *value = before.name ? value_of(redactor->engine, before, word) : NULL;
    if (!value || setting_of(redactor->engine, before)->type != VALUE_LIST)
        redactor->flag = (struct flag){0};
    redactor->is_text = false;

    if (value) {
        keep_word(redactor, value);
    } else if (!is_text && !strcmp(word, "--")) {
        keep_word(redactor, word);
        redactor->is_past_flags = true;
    } else if (!is_text && is_flag(redactor, flag_in(word))) {
        take_flag(redactor, flag_in(word));
    } else if (!is_text && !before.name && redactor->is_model && command_is_path(word)) {
        keep_word(redactor, word);
        redactor->is_model = false;
    } else {
        leave_out(redactor);
    }
    free(value);
}

/* A process's title can be a whole command in one word. */
static void take_program(struct redactor *redactor, const char *word)
{
    const char *path = word + (*word == '-' /* a login shell */);
    keep_word(redactor,
              command_is_path(path) && !strpbrk(text_base_name(path), " =") ? word : REDACTED);
}

/* command_read has checked its letters. */
static void take_interpreter_option(struct redactor *redactor, const char *word)
{
    if (*word != '-')
        leave_out(redactor);
    else if (strchr(COMMAND_GLUED_OPTIONS, word[1]) && word[2])
        put(redactor, word, 2, REDACTED);
    else
        keep_word(redactor, word);
}

static bool names_what_runs(const struct command_parts *command, int i, const char *word)
{
    return i == command->script || (i >= command->target && i < command->arguments) ||
           (i + 1 == command->target && !strcmp(word, "-m"));
}

char *redact_command(int argc, char *const *argv)
{
    char *result = NULL;
    size_t size;
    struct command_parts command = command_read(argc, argv);
    struct redactor redactor = {.out = open_memstream(&result, &size),
                                .engine = command.names_engine ? command.engine : NULL};
    if (!redactor.out)
        return NULL;

    for (int i = 0; i < argc; i++) {
        if (!i) {
            take_program(&redactor, argv[i]);
        } else if (i < command.options_end) {
            take_interpreter_option(&redactor, argv[i]);
        } else if (names_what_runs(&command, i, argv[i])) {
            keep_word(&redactor, argv[i]);
            redactor.flag = (struct flag){0};
            redactor.is_text = redactor.is_past_flags = false;
        } else {
            redactor.is_model |= i == command.arguments && command.takes_model;
            take_argument(&redactor, argv[i]);
        }
    }
    if (fclose(redactor.out) || redactor.has_failed) {
        free(result);
        return NULL;
    }
    return result;
}

char *redact_assignment(const char *entry)
{
    struct flag flag = flag_in(entry), whole = {entry, flag.length, 0};
    size_t length = flag.length + flag.keys_length;
    const struct engine_setting *setting = entry[length] ? setting_of(NULL, whole) : NULL;
    if (!setting || (flag.keys_length && setting->type != VALUE_JSON))
        return NULL;
    bool has_listed_keys = setting_of(NULL, flag);
    char *value = value_of(NULL, flag, entry + length + 1), *result;
    if (asprintf(&result, "%.*s%s=%s", (int)(has_listed_keys ? length : flag.length), entry,
                 has_listed_keys ? "" : "." REDACTED, value ? value : REDACTED) < 0)
        result = NULL;
    free(value);
    return result;
}
