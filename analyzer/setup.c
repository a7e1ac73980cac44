/* Recognises the engine by its frames, and reads its flags from the command and the environment. */
#include "analyzer/setup.h"

#include <string.h>

#include "common/text.h"

#define SOURCE_NAME(enumerator, name) name,
const char *const source_names[] = {SOURCES(SOURCE_NAME)};

#define ENGINE_ADDRESS(name) &engine_##name,
static const struct engine *const engines[] = {ENGINES(ENGINE_ADDRESS)};

static bool has_frames_of(const struct replay *replay, const struct engine *engine)
{
    FOR_EACH (process, replay->processes) {
        const struct catalog *catalog = &process->ledger->catalog;
        for (size_t id = 1; id < catalog->frame_count; id++)
            if (text_matches(engine->files,
                             catalog_string(catalog, catalog_frame(catalog, id)->file)))
                return true;
    }
    return false;
}

static const struct engine *recognise(const struct replay *replay, const char *command)
{
    for (size_t i = 0; i < COUNT(engines); i++)
        if (has_frames_of(replay, engines[i]))
            return engines[i];
    for (size_t i = 0; i < COUNT(engines); i++)
        if (engines[i]->commands && text_matches(engines[i]->commands, command))
            return engines[i];
    return NULL;
}

const char *setup_package(const struct replay *replay, const char *name)
{
    size_t length = strlen(name);
    FOR_EACH (process, replay->processes)
        FOR_EACH (package, process->packages)
            if (!strncmp(*package, name, length) && (*package)[length] == ' ')
                return *package + length + 1;
    return "";
}

/* A later request replaces an earlier one, as in the engines' own parsers. */
static void request(struct setup *setup, const struct engine_flag *flag, const char *value,
                    const char *where)
{
    const char *name = format("%.*s", (int)strcspn(flag->spellings, "|"), flag->spellings);
    struct setup_setting *setting = NULL;
    FOR_EACH (known, setup->settings)
        setting = strcmp(known->name, name) ? setting : known;
    *(setting ? setting : LIST_ADD(setup->settings)) =
        (struct setup_setting){name, value, SOURCE_REQUESTED, where};
}

/* The engines take '_' for '-' in a flag. */
static const struct engine_flag *flag_spelt(const struct engine *engine, const char *word)
{
    char *name = keep(strndup(word, strcspn(word, "=")));
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    for (const struct engine_flag *flag = engine->flags; flag->spellings; flag++)
        if (text_matches(flag->spellings, name))
            return flag;
    return NULL;
}

/* `sh -c` hides the real command in one word. */
static void split(text_list *words, const char *command)
{
    text_list outer = {0};
    char *line = keep(strdup(command));
    for (const char *word; (word = text_next_word(&line));)
        *LIST_ADD(outer) = word;
    *words = outer;
    if (outer.count != 3 || !text_matches("*sh", outer.items[0]) ||
        !text_matches("-*c", outer.items[1]))
        return;
    *words = (text_list){0};
    line = keep(strdup(outer.items[2]));
    for (const char *word; (word = text_next_word(&line));)
        *LIST_ADD(*words) = word;
}

static void read_flags(struct setup *setup, const char *command, const char *where)
{
    text_list words;
    split(&words, command);
    for (size_t i = 0; i < words.count; i++) {
        const struct engine_flag *flag = flag_spelt(setup->engine, words.items[i]);
        const char *equals = strchr(words.items[i], '=');
        if (flag && (equals || flag->is_switch))
            request(setup, flag, equals ? equals + 1 : "", where);
        else if (flag && i + 1 < words.count)
            request(setup, flag, words.items[++i], where);
    }
}

static void read_variables(struct setup *setup, const struct replay *replay)
{
    for (const struct engine_flag *flag = setup->engine->flags; flag->spellings; flag++) {
        const char *value = flag->variable ? replay_variable(replay, flag->variable) : NULL;
        if (value)
            request(setup, flag, value, format("in %s", flag->variable));
    }
}

struct setup setup_learn(const struct replay *replay)
{
    struct setup setup = {.version = "", .command = ""};
    FOR_EACH (process, replay->processes)
        if (!*setup.command)
            setup.command = process->command;
    setup.engine = recognise(replay, setup.command);
    if (setup.engine && setup.engine->package)
        setup.version = setup_package(replay, setup.engine->package);
    /* llama.cpp's libraries carry its build number in this form. */
    if (text_matches("0.0.*", setup.version) && setup.engine == &engine_llama_cpp)
        setup.version =
            strcmp(setup.version, "0.0.0") ? format("b%s", setup.version + strlen("0.0.")) : "";
    if (setup.engine && setup.engine->flags) {
        read_variables(&setup, replay);
        read_flags(&setup, setup.command, "on the command line");
    }
    return setup;
}
