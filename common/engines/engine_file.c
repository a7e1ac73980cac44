/* Parses in place: each value becomes a terminated piece of the text. */
#include "common/engines/engine_file.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/format/phase.h"

#define NAME_OF(enumerator, name) name,
static const char *const role_names[] = {ROLES(NAME_OF)};
static const char *const trait_names[] = {TRAITS(NAME_OF)};
static const char *const base_names[] = {FRACTION_BASES(NAME_OF)};
static const char *const type_names[] = {VALUE_TYPES(NAME_OF)};
static const char *const list_names[] = {ENGINE_LISTS(NAME_OF)};
_Static_assert(ROLE_COUNT <= 64 && PHASE_COUNT <= 64, "a set of them is one word");

enum kind {
    TEXT,
    WORDS,
    NUMBER,
    MARK,
    ROLE_SET,
    TRAIT_SET,
    PHASE_SET
};

struct key {
    const char *name;
    enum kind kind;
    size_t offset;
};

#define OF_ENGINE(field) offsetof(struct engine, field)
static const struct key engine_keys[] = {
    {"name", TEXT, OF_ENGINE(name)},
    {"python-note", TEXT, OF_ENGINE(python_note)},
    {"traits", TRAIT_SET, OF_ENGINE(traits)},
    {"reserve-mib", NUMBER, OF_ENGINE(reserve_mib)},
    {"margin-mib", NUMBER, OF_ENGINE(margin_mib)},
    {"margin-percent", NUMBER, OF_ENGINE(margin_percent)},
    {"quantises-as-it-loads", TEXT, OF_ENGINE(quantises_as_it_loads)},
    {"first-build", NUMBER, OF_ENGINE(first_build)},
    {"warm-up-image-tokens", NUMBER, OF_ENGINE(warm_up_image_tokens)},
    {"most-image-tokens", NUMBER, OF_ENGINE(most_image_tokens)},
    {"health-path", TEXT, OF_ENGINE(health_path)},
    {"dry-run-words", NUMBER, OF_ENGINE(dry_run_words)},
    {"logs-cache-tokens", TEXT, OF_ENGINE(logs_cache_tokens)},
    {"logs-requests", TEXT, OF_ENGINE(logs_requests)},
    {0},
};

#define OF_SETTING(field) offsetof(struct engine_setting, field)
static const struct key setting_keys[] = {
    {"default", TEXT, OF_SETTING(default_value)},
    {"opposite", WORDS, OF_SETTING(opposites)},
    {"least-default", NUMBER, OF_SETTING(least_default)},
    {"role", ROLE_SET, OF_SETTING(roles)},
    {"overrides", ROLE_SET, OF_SETTING(overrides)},
    {"forbids", ROLE_SET, OF_SETTING(forbids)},
    {"needs", ROLE_SET, OF_SETTING(needs)},
    {"affects", PHASE_SET, OF_SETTING(affects)},
    {"python", TEXT, OF_SETTING(keyword)},
    {"call", TEXT, OF_SETTING(call)},
    {"on", TEXT, OF_SETTING(on)},
    {"off", WORDS, OF_SETTING(off)},
    {"with", TEXT, OF_SETTING(with)},
    {"key", TEXT, OF_SETTING(key)},
    {"pairs-before", TEXT, OF_SETTING(pairs_before)},
    {"note", TEXT, OF_SETTING(note)},
    {"since", TEXT, OF_SETTING(since)},
    {"models", WORDS, OF_SETTING(models)},
    {"telltale", MARK, OF_SETTING(is_telltale)},
    {"recent", MARK, OF_SETTING(is_recent)},
    {0},
};

/* A line that is indented further than a setting's own lines goes on with the one before. */
enum {
    CONTINUING_INDENT = 8
};
#define BLANKS " \t\r\n"

struct parser {
    struct engine *engine, **next_engine;
    struct engine_setting *setting, **next_setting;
    struct engine_command **next_command;
    char path[128], *error;
    unsigned line;
};

static void fail(struct parser *parser, const char *word, const char *trouble)
{
    if (!*parser->error)
        snprintf(parser->error, ENGINE_ERROR_SIZE, "%s:%u: '%.40s' %.60s", parser->path,
                 parser->line, word, trouble);
}

static void *make(struct parser *parser, size_t size)
{
    void *made = calloc(1, size);
    if (!made)
        fail(parser, "this", "needs more memory than there is");
    return made;
}

static char *take_word(char **text)
{
    char *word = *text + strspn(*text, BLANKS), *end = word + strcspn(word, BLANKS);
    *text = end + (*end != '\0');
    *end = '\0';
    return word;
}

/* Leaves one `separator` between words, and returns NULL if there are none. */
static char *join(char *text, char separator)
{
    char *out = text, *rest = text;
    for (const char *word; *(word = take_word(&rest));) {
        size_t length = strlen(word);
        if (out != text)
            *out++ = separator;
        out = (char *)memmove(out, word, length) + length;
    }
    *out = '\0';
    return *text ? text : NULL;
}

/* Returns 0 after a mistake. */
static int parse_name(struct parser *parser, const char *word, const char *const *names, int count)
{
    int index = name_index(names, count, word);
    if (index < 0)
        fail(parser, word, "is not one of the words that may stand here");
    return index < 0 ? 0 : index;
}

static uint64_t parse_set(struct parser *parser, char *text, const char *const *names, int count)
{
    uint64_t set = 0;
    for (const char *word; *(word = take_word(&text));)
        set |= (uint64_t)1 << parse_name(parser, word, names, count);
    return set;
}

static void set_field(struct parser *parser, void *object, const struct key *keys, const char *name,
                      char *text)
{
    const struct key *key = keys;
    while (key->name && strcmp(key->name, name) != 0)
        key++;
    if (!key->name || (key->kind == MARK) != !text[strspn(text, BLANKS)]) {
        fail(parser, name,
             !key->name          ? "is not a key that may stand here"
             : key->kind == MARK ? "takes no value"
                                 : "needs a value");
        return;
    }
    void *field = (char *)object + key->offset;
    switch (key->kind) {
    case TEXT:
    case WORDS:
        *(const char **)field = join(text, key->kind == TEXT ? ' ' : '|');
        break;
    case NUMBER:
        *(uint64_t *)field = strtoull(text, &text, 10);
        if (text[strspn(text, BLANKS)])
            fail(parser, name, "takes a whole number");
        break;
    case MARK:
        *(bool *)field = true;
        break;
    case ROLE_SET:
        *(uint64_t *)field = parse_set(parser, text, role_names, ROLE_COUNT);
        break;
    case TRAIT_SET:
        *(uint64_t *)field = parse_set(parser, text, trait_names, TRAIT_COUNT);
        break;
    case PHASE_SET:
        *(uint64_t *)field = parse_set(parser, text, phase_names, PHASE_COUNT);
        break;
    }
}

static void begin_engine(struct parser *parser, char *path)
{
    snprintf(parser->path, sizeof parser->path, "%s", path);
    parser->line = 0;
    parser->setting = NULL;
    struct engine *engine = parser->engine = make(parser, sizeof *engine);
    if (!engine)
        return;
    path[text_base_name(path) == path ? 0 : text_base_name(path) - path - 1] = '\0';
    engine->folder = engine->name = text_base_name(path);
    *parser->next_engine = engine;
    parser->next_engine = &engine->next;
    parser->next_setting = &engine->settings;
    parser->next_command = &engine->commands;
}

static void begin_setting(struct parser *parser, const char *key, char *text)
{
    const char *names = join(text, '|');
    if (!names)
        fail(parser, key, "needs a name");
    struct engine_setting *setting = parser->setting = names ? make(parser, sizeof *setting) : NULL;
    if (!setting)
        return;
    *setting = (struct engine_setting){.names = names, .is_shown = !strcmp(key, "setting")};
    *parser->next_setting = setting;
    parser->next_setting = &setting->next;
}

static void add_command(struct parser *parser, char *text, bool is_server)
{
    struct engine_command *command = make(parser, sizeof *command);
    if (!command)
        return;
    command->is_server = is_server;
    command->program = take_word(&text);
    size_t count = 0;
    for (const char *word; *(word = take_word(&text));) {
        if (command->takes_model || (count == MAX_SUBCOMMAND_WORDS && strcmp(word, "MODEL") != 0))
            fail(parser, word, "is one word too many");
        else if (!strcmp(word, "MODEL"))
            command->takes_model = true;
        else
            command->subcommand[count++] = word;
    }
    *parser->next_command = command;
    parser->next_command = &command->next;
}

static void parse_engine_line(struct parser *parser, const char *key, char *text)
{
    struct engine *engine = parser->engine;
    int list = name_index(list_names, ENGINE_LIST_COUNT, key);
    parser->setting = NULL;
    if (list >= 0)
        engine->lists[list] = join(text, '|');
    else if (text_matches("setting|keep", key))
        begin_setting(parser, key, text);
    else if (text_matches("command|server", key))
        add_command(parser, text, !strcmp(key, "server"));
    else if (!strcmp(key, "fraction-of"))
        engine->fraction_base = parse_name(parser, take_word(&text), base_names, COUNT(base_names));
    else
        set_field(parser, engine, engine_keys, key, text);
}

static void parse_setting_line(struct parser *parser, const char *key, char *text)
{
    struct engine_setting *setting = parser->setting;
    if (!setting) {
        fail(parser, key, "is indented, but follows no setting");
    } else if (!strcmp(key, "value")) {
        setting->type = parse_name(parser, take_word(&text), type_names, COUNT(type_names));
        setting->words = join(text, '|');
    } else {
        set_field(parser, setting, setting_keys, key, text);
    }
}

struct engine *engine_file_parse(char *text, char error[ENGINE_ERROR_SIZE])
{
    struct engine *first = NULL;
    struct parser parser = {.next_engine = &first, .error = error};
    *error = '\0';
    for (unsigned lines; *text; parser.line += lines) {
        char *line = text, *end = strchrnul(line, '\n');
        for (lines = 1; *end && strspn(end + 1, " ") >= CONTINUING_INDENT; lines++)
            end = strchrnul(end + 1, '\n');
        text = end + (*end != '\0');
        *end = '\0';

        bool is_indented = *line == ' ' || *line == '\t';
        const char *key = take_word(&line);
        if (!is_indented && !strcmp(key, "file"))
            begin_engine(&parser, take_word(&line));
        else if (parser.engine && *key && *key != '#')
            (is_indented ? parse_setting_line : parse_engine_line)(&parser, key, line);
    }
    return first; // NOLINT(clang-analyzer-unix.Malloc): all is linked from here
}
