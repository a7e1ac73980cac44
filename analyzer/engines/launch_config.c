/* Recognises the engine by its frames, and reads its flags from the command and the environment. */
#include "analyzer/engines/launch_config.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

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

const char *launch_config_package(const struct replay *replay, const char *name)
{
    size_t length = strlen(name);
    FOR_EACH (process, replay->processes)
        FOR_EACH (package, process->packages)
            if (!strncmp(*package, name, length) && (*package)[length] == ' ')
                return *package + length + 1;
    return "";
}

/* A later request replaces an earlier one, as in the engines' own parsers. */
static void request(struct launch_config *setup, const struct engine_flag *flag, const char *value,
                    const char *where)
{
    const char *name = format("%.*s", (int)strcspn(flag->spellings, "|"), flag->spellings);
    struct launch_setting *setting = NULL;
    FOR_EACH (known, setup->settings)
        setting = strcmp(known->name, name) ? setting : known;
    *(setting ? setting : LIST_ADD(setup->settings)) =
        (struct launch_setting){name, value, SOURCE_REQUESTED, where};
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

static void read_flags(struct launch_config *setup, const char *command, const char *where)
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

static void read_variables(struct launch_config *setup, const struct replay *replay)
{
    for (const struct engine_flag *flag = setup->engine->flags; flag->spellings; flag++) {
        const char *value = flag->variable ? replay_variable(replay, flag->variable) : NULL;
        if (value)
            request(setup, flag, value, format("in %s", flag->variable));
    }
}

static void read_config(struct launch_config *setup, const struct replay *replay)
{
    FOR_EACH (process, replay->processes)
        FOR_EACH (fact, process->inputs)
            if (text_matches("config=*", *fact))
                read_flags(setup, *fact + strlen("config="), "in the --config file");
}

/* A variable that was set without `export`, or too late, is a common reason for no effect. */
static void read_allocator(struct launch_config *setup, const struct replay *replay)
{
    static const char *const variables[] = {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"};
    bool is_asked = false;
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = replay_variable(replay, variables[i]);
        if (value)
            launch_config_add(setup, variables[i], value, SOURCE_REQUESTED, "in the environment");
        is_asked |= value && strstr(value, "expandable_segments:True");
    }
    uint64_t whole = 0, paged = 0;
    FOR_EACH (process, replay->processes) {
        whole += process->ledger->counts.whole_segments;
        paged += process->ledger->counts.paged_segments;
    }
    if (!whole != !paged)
        launch_config_add(setup, "expandable_segments", paged ? "True" : "False", SOURCE_OBSERVED,
                          paged      ? "in PyTorch's segments"
                          : is_asked ? "in PyTorch's segments: the setting did not apply"
                                     : "in PyTorch's segments; the environment did not ask for it");
}

void launch_config_add(struct launch_config *setup, const char *name, const char *value,
                       enum source source, const char *where)
{
    *LIST_ADD(setup->settings) = (struct launch_setting){name, value, source, where};
}

const char *launch_config_requested(const struct launch_config *setup, const char *name)
{
    FOR_EACH (setting, setup->settings)
        if (name && setting->source == SOURCE_REQUESTED && !strcmp(setting->name, name))
            return setting->value;
    return NULL;
}

/* vLLM takes 32k for 32,000 and 32K for 32,768. */
double launch_config_number(const struct launch_config *setup, const char *name)
{
    const char *text = launch_config_requested(setup, name);
    char *unit = "";
    double value = text ? strtod(text, &unit) : 0;
    value *= !*unit         ? 1
             : *unit == 'k' ? 1e3
             : *unit == 'K' ? 1 << 10
             : *unit == 'm' ? 1e6
             : *unit == 'M' ? 1 << 20
             : *unit == 'g' ? 1e9
             : *unit == 'G' ? 1 << 30
                            : 0;
    return value > 0 && value < (double)RECORD_MAX_BYTES ? value : 0;
}

bool version_is_from(const char *version, int major, int minor)
{
    char *rest;
    long first = strtol(version, &rest, 10);
    return *rest == '.' &&
           (first > major || (first == major && strtol(rest + 1, NULL, 10) >= minor));
}

struct launch_config launch_config_learn(const struct replay *replay)
{
    struct launch_config setup = {.version = "", .command = ""};
    FOR_EACH (process, replay->processes)
        if (!*setup.command)
            setup.command = process->command;
    setup.engine = recognise(replay, setup.command);
    if (setup.engine && setup.engine->package)
        setup.version = launch_config_package(replay, setup.engine->package);
    if (setup.engine && setup.engine->spell_version)
        setup.version = setup.engine->spell_version(setup.version);
    if (setup.engine && setup.engine->flags) {
        read_variables(&setup, replay);
        read_config(&setup, replay);
        read_flags(&setup, setup.command, "on the command line");
        setup.takes_flags = text_matches(setup.engine->commands, setup.command) &&
                            !text_matches("*sh -*c *|* -c '*", setup.command);
    }
    read_allocator(&setup, replay);
    return setup;
}
