/* Looks through the command's words for a model and a file of settings. */
#include "interpose/facts/model_info.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/engines/command.h"
#include "common/model/config_file.h"
#include "common/model/model_files.h"
#include "common/settings/redact.h"
#include "interpose/base/at_fork.h"
#include "interpose/facts/arguments.h"
#include "interpose/facts/process_info.h"
#include "interpose/journal/journal.h"

enum {
    MAX_ANCESTORS = 16,
    MAX_VARIABLES = 8
};

static struct {
    const char *command;
    char *hub;
    char *variables[MAX_VARIABLES]; /* NAME=value, of those that name a model or a projector */
    int variable_count;
    _Atomic(char *) checkpoint_folder;
    bool has_model;
} model_info;

static void record_fact(void *prefix, const char *key, const char *value)
{
    char name[32];
    snprintf(name, sizeof name, "%s.%s", (const char *)prefix, key);
    if (!strcmp(key, MODEL_NOTE))
        journal_note(false, "%s", value);
    else
        process_info_record_fact(name, value);
}

static void try_model(const char *name)
{
    if (!model_info.has_model)
        model_info.has_model = model_files_read(name, model_info.hub, record_fact, "model");
}

static bool has_role(const char *flag, enum role role)
{
    for (const struct engine *engine = engines_general(); engine; engine = engine->next) {
        const struct engine_setting *setting = engine_find_exactly(engine, flag, strlen(flag));
        if (setting && engine_setting_has_role(setting, role))
            return true;
    }
    return false;
}

/* What has been learnt from a command so far. */
struct reading {
    const struct engine *engine; /* that it names, or NULL */
    bool names_model, names_projector;
};

static void record_setting(void *argument, const char *flag, const char *value)
{
    const struct reading *reading = argument;
    char *entry;
    if (asprintf(&entry, "%s=%s", flag, value) < 0)
        return;
    char *kept = redact_assignment(entry);
    if (kept)
        process_info_record_fact("config", kept);
    free(kept);
    free(entry);
    if (!reading->names_model && has_role(flag, ROLE_MODEL))
        try_model(value);
}

/* Another program's --config may be anything, so only an engine's gets a note. */
static void record_config(struct reading *reading, const char *flag, const char *path,
                          bool is_joined)
{
    struct document_trouble trouble;
    const struct engine *engine = reading->engine;
    if (!text_matches("*.yaml|*.yml", path))
        return;
    if (engine && is_joined)
        journal_note(false, "the %s file was not read: %s takes `%s FILE`, and ignores `%s=FILE`",
                     flag, engine->name, flag, flag);
    else if (!config_file_read(path, engine, record_setting, reading, &trouble) && engine)
        journal_note(false, "the %s file was not read: %s", flag, trouble.text);
}

/* A variable stands in for a flag that is not given. */
static void read_variables(const struct reading *reading)
{
    FOR_SETTINGS (setting, reading->engine) {
        bool is_model = engine_setting_has_role(setting, ROLE_MODEL) && !reading->names_model;
        bool is_projector =
            engine_setting_has_role(setting, ROLE_PROJECTOR) && !reading->names_projector;
        for (int i = 0; (is_model || is_projector) && i < model_info.variable_count; i++) {
            const char *entry = model_info.variables[i], *equals = strchr(entry, '=');
            if (engine_find_exactly(reading->engine, entry, (size_t)(equals - entry)) != setting)
                continue;
            if (is_model)
                try_model(equals + 1);
            else
                model_files_read(equals + 1, NULL, record_fact, "projector");
        }
    }
}

/* Takes the value in words[i], if there is one, and gives its flag, or "". */
static const char *value_at(char *const *words, int i, char flag[128])
{
    const char *word = words[i], *equals = *word == '-' ? strchr(word, '=') : NULL;
    bool follows_flag = i && *words[i - 1] == '-' && !strchr(words[i - 1], '=');
    if (equals)
        snprintf(flag, 128, "%.*s", (int)(equals - word), word);
    else
        snprintf(flag, 128, "%s", follows_flag ? words[i - 1] : "");
    return equals ? equals + 1 : *word == '-' ? NULL : word;
}

static void read_words(int count, char *const *words)
{
    char flag[128];
    struct command_parts command = command_read(count, words);
    struct reading reading = {.engine = command.names_engine ? command.engine : NULL,
                              .names_model = command.takes_model && command.arguments < count &&
                                             *words[command.arguments] != '-'};
    for (int i = count - 1; i > 0; i--) { /* of a flag that is given twice, engines take the last */
        const char *value = value_at(words, i, flag);
        if (value && has_role(flag, ROLE_MODEL)) {
            try_model(value);
            reading.names_model = true;
            break;
        }
    }
    for (int i = 1; i < count; i++) {
        const char *value = value_at(words, i, flag);
        if (!value)
            continue;
        if (has_role(flag, ROLE_SETTINGS_FILE)) {
            record_config(&reading, flag, value, value != words[i]);
        } else if (has_role(flag, ROLE_PROJECTOR)) {
            model_files_read(value, NULL, record_fact, "projector");
            reading.names_projector = true;
        } else if (!engines_list(LIST_OTHER_MODELS, flag) && strcmp(value, ".") != 0) {
            try_model(value);
        }
    }
    if (reading.engine)
        read_variables(&reading);
}

/* A script may name its model in a word that the trace leaves out. The process that has the
 * launch's command, this one or an ancestor, still has that word, unless it has changed its title.
 */
static bool read_original(const char *command)
{
    bool is_found = false;
    pid_t pid = 0;
    for (int depth = 0; depth < MAX_ANCESTORS && !is_found; depth++) {
        struct arguments arguments = arguments_of(pid);
        char *kept = redact_command(arguments.count, arguments.words);
        is_found = kept && !strcmp(kept, command);
        if (is_found)
            read_words(arguments.count, arguments.words);
        free(kept);
        arguments_free(&arguments);
        if (!(pid = arguments_parent_of(pid)))
            break;
    }
    return is_found;
}

static void read_command(const char *command)
{
    if (!read_original(command)) {
        struct command_words kept = command_split(command);
        read_words(kept.count, kept.words);
        free(kept.words);
    }
    /* A launcher that no engine recognises need not have been told the model. */
    struct arguments own = model_info.has_model ? (struct arguments){0} : arguments_of(0);
    char *kept = own.count ? redact_command(own.count, own.words) : NULL;
    if (kept && strcmp(kept, command) != 0)
        read_words(own.count, own.words);
    free(kept);
    arguments_free(&own);
}

/* The sampler's thread must not read the environment, which the program may be changing. */
static void copy_variables(void)
{
    for (char **entry = environ; entry && *entry && model_info.variable_count < MAX_VARIABLES;
         entry++) {
        char name[64], *copy;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (engine_name_is_variable(name) && (*entry)[strlen(name)] == '=' &&
            (has_role(name, ROLE_MODEL) || has_role(name, ROLE_PROJECTOR)) &&
            (copy = strdup(*entry)))
            model_info.variables[model_info.variable_count++] = copy;
    }
}

void model_info_set_up(const char *command)
{
    copy_variables();
    model_info.command = command;
    model_info.hub = model_files_hub();
}

void model_info_see_checkpoint(const char *path)
{
    const char *blobs = strstr(path, "/blobs/");
    char *folder = strndup(path, (size_t)((blobs ? blobs : text_base_name(path) - 1) - path));
    free(atomic_exchange(&model_info.checkpoint_folder, folder));
}

void model_info_record(void)
{
    if (model_info.command)
        read_command(model_info.command);
    model_info.command = NULL;

    char *folder = atomic_exchange(&model_info.checkpoint_folder, NULL);
    if (folder)
        try_model(folder);
    free(folder);
}

AT_FORK_RESET(model_info);
