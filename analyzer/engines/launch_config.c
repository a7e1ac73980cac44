/* Reads the engine's settings from the environment, its file of settings and the command. */
#include "analyzer/engines/launch_config.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/engines/recognise.h"
#include "analyzer/engines/requests.h"
#include "common/base/text.h"
#include "common/engines/command.h"

#define SOURCE_NAME(enumerator, name) name,
const char *const source_names[] = {SOURCES(SOURCE_NAME)};

static const char *first_name(const char *names)
{
    return format("%.*s", (int)strcspn(names, "|"), names);
}

static struct command_words split(const char *line)
{
    struct command_words words = command_split(line);
    keep(words.words);
    return words;
}

/* A variable that was set without `export`, or too late, is a common reason for no effect. */
static void read_allocator(struct launch_config *config, const struct replay *replay)
{
    static const char *const variables[] = {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"};
    bool is_asked = false;
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = replay_variable(replay, variables[i]);
        if (value)
            launch_config_add(config, variables[i], value, SOURCE_REQUESTED, "in the environment");
        is_asked |= value && strstr(value, "expandable_segments:True");
    }
    uint64_t whole = 0, paged = 0;
    FOR_EACH (process, replay->processes) {
        whole += process->ledger->counts.whole_segments;
        paged += process->ledger->counts.paged_segments;
    }
    if (!whole != !paged)
        launch_config_add(config, "expandable_segments", paged ? "True" : "False", SOURCE_OBSERVED,
                          paged      ? "in PyTorch's segments"
                          : is_asked ? "in PyTorch's segments: the setting did not apply"
                                     : "in PyTorch's segments; the environment did not ask for it");
}

static bool is_none(const struct engine_setting *known, const char *value)
{
    return !value || (known->type == VALUE_JSON && !strcmp(value, "{}")) ||
           (known->type == VALUE_SWITCH && !strcmp(value, "false"));
}

static void take_observed(struct launch_config *config, const struct observed_setting *observed)
{
    const struct engine_setting *known =
        engine_find_observed(config->engine, observed->name, strlen(observed->name));
    if (!known || !known->is_shown)
        return;
    const char *value = observed->value, *usual = known->default_value;
    bool is_given =
        observed->is_given || (!observed->is_derived && !(value && usual && !strcmp(value, usual)));
    size_t kept = 0;
    FOR_EACH (setting, config->settings) {
        is_given |= setting->known == known;
        if (setting->known != known)
            config->settings.items[kept++] = *setting;
    }
    config->settings.count = kept;
    if (!is_none(known, value))
        *LIST_ADD(config->settings) =
            (struct launch_setting){first_name(known->names),
                                    known->type == VALUE_SWITCH ? "" : value,
                                    SOURCE_OBSERVED,
                                    "in the engine",
                                    known,
                                    !is_given};
}

struct launch_config launch_config_learn(const struct replay *replay, const char *model_type)
{
    if (engines_mistake())
        warn("this build has a mistake in its data: %s", engines_mistake());
    struct launch_config config = {.engine = recognise_engine(replay),
                                   .version = "",
                                   .command = recognise_command(replay),
                                   .model_type = model_type,
                                   .observed = observed_learn(replay)};
    struct command_words line = split(config.command);
    struct command_parts command = command_read(line.count, line.words);
    bool is_code = command.is_code;
    if (command.is_wrapper && is_code && line.count == 3) { /* the command is a shell's one word */
        line = split(line.words[2]);
        command = command_read(line.count, line.words);
    }
    if (!config.engine)
        config.engine = command.engine;
    if (config.engine) {
        config.version = recognise_version(replay, config.engine);
        config.is_old = recognise_old_version(replay, config.engine);
        config.has_fitted = recognise_fitting(replay, config.engine);
        config.is_python = *replay->processes.items[0].python;
        config.takes_flags = command.engine == config.engine && !is_code;
        request_list requests = requests_read(replay, config.engine, line);
        FOR_EACH (request, requests)
            *LIST_ADD(config.settings) = (struct launch_setting){first_name(request->known->names),
                                                                 request->value,
                                                                 SOURCE_REQUESTED,
                                                                 request->where,
                                                                 request->known,
                                                                 false};
        FOR_EACH (observed, config.observed.settings)
            take_observed(&config, observed);
    }
    read_allocator(&config, replay);
    return config;
}

void launch_config_add(struct launch_config *config, const char *name, const char *value,
                       enum source source, const char *where)
{
    *LIST_ADD(config->settings) = (struct launch_setting){name, value, source, where, NULL, false};
}

void launch_config_infer(struct launch_config *config, enum role role, const char *value,
                         const char *where)
{
    const struct engine_setting *known = launch_config_setting(config, role);
    if (known && !launch_config_value(config, role))
        *LIST_ADD(config->settings) = (struct launch_setting){
            first_name(known->names), value, SOURCE_INFERRED, where, known, false};
}

/* Returns -1 unless it begins with two numbers. */
static double version_number(const char *version)
{
    char *rest;
    double major = (double)strtol(version, &rest, 10);
    if (*rest != '.')
        return -1;
    double minor = (double)strtol(rest + 1, &rest, 10);
    return 1e6 * major + 1e3 * minor + (*rest == '.' ? (double)strtol(rest + 1, NULL, 10) : 0);
}

bool launch_config_is_from(const struct launch_config *config, const char *version)
{
    return version_number(config->version) >= version_number(version);
}

bool launch_config_is_before(const struct launch_config *config, const char *version)
{
    return *config->version && !launch_config_is_from(config, version);
}

const struct engine_setting *launch_config_setting(const struct launch_config *config,
                                                   enum role role)
{
    if (!config->engine)
        return NULL;
    FOR_SETTINGS (known, config->engine)
        if (engine_setting_has_role(known, role) && !(known->is_recent && config->is_old) &&
            (!known->since || launch_config_is_from(config, known->since)) &&
            (!known->models || text_matches(known->models, config->model_type)))
            return known;
    return NULL;
}

const char *launch_config_name(const struct launch_config *config, enum role role)
{
    const struct engine_setting *known = launch_config_setting(config, role);
    return known ? first_name(known->names) : NULL;
}

static const struct launch_setting *in_force(const struct launch_config *config, enum role role)
{
    FOR_EACH (setting, config->settings)
        if (setting->source != SOURCE_INFERRED && setting->known &&
            engine_setting_has_role(setting->known, role))
            return setting;
    return NULL;
}

const char *launch_config_requested(const struct launch_config *config, enum role role)
{
    const struct launch_setting *setting = in_force(config, role);
    return setting && !setting->is_default ? setting->value : NULL;
}

const char *launch_config_value(const struct launch_config *config, enum role role)
{
    const struct launch_setting *setting = in_force(config, role);
    return setting ? setting->value : NULL;
}

static double bounded(double value)
{
    return value > 0 && value < (double)RECORD_MAX_BYTES ? value : 0;
}

/* 32k is 32,000, and 32K is 32,768. */
static double number_in(const char *text)
{
    char *unit = "";
    double value = text ? strtod(text, &unit) : 0;
    return bounded(value * (!*unit         ? 1
                            : *unit == 'k' ? 1e3
                            : *unit == 'K' ? 1 << 10
                            : *unit == 'm' ? 1e6
                            : *unit == 'M' ? 1 << 20
                            : *unit == 'g' ? 1e9
                            : *unit == 'G' ? 1 << 30
                                           : 0));
}

double launch_config_number(const struct launch_config *config, enum role role)
{
    const struct launch_setting *setting = in_force(config, role);
    if (!setting || !setting->known->key)
        return number_in(setting ? setting->value : NULL);
    json_t *object = json_loads(setting->value, 0, NULL);
    double value = json_number_value(json_object_get(object, setting->known->key));
    json_decref(object);
    return bounded(value);
}

double launch_config_default(const struct launch_config *config, enum role role)
{
    const struct engine_setting *known = launch_config_setting(config, role);
    return number_in(known ? known->default_value : NULL);
}

static bool is_off(const char *value)
{
    return text_matches("off|0|false|False|disabled", value);
}

enum switch_state launch_config_state(const struct launch_config *config, enum role role)
{
    const struct engine_setting *known = launch_config_setting(config, role);
    const char *value = launch_config_value(config, role);
    if (!value && known)
        value = known->default_value;
    if (!value)
        return SWITCH_UNKNOWN;
    return is_off(value) || (known && known->off && text_matches(known->off, value)) ? SWITCH_OFF
                                                                                     : SWITCH_ON;
}

const struct launch_setting *launch_config_obstacle(const struct launch_config *config,
                                                    enum role role)
{
    const struct engine_setting *wanted = launch_config_setting(config, role);
    FOR_EACH (setting, config->settings) {
        const struct engine_setting *known = setting->known;
        bool is_usual =
            known && known->default_value && !strcmp(known->default_value, setting->value);
        if (known && setting->source != SOURCE_INFERRED &&
            (is_off(setting->value) ? wanted && wanted->needs & known->roles
                                    : !is_usual && (known->overrides | known->forbids) >> role & 1))
            return setting;
    }
    return NULL;
}

bool launch_config_has_growing_cache(const struct launch_config *config)
{
    return config->engine && config->observed.facts[FACT_CACHE_GROWS] > 0 &&
           !launch_config_value(config, ROLE_CACHE_BYTES) &&
           !launch_config_value(config, ROLE_CACHE_BLOCKS);
}

bool launch_config_is_wide(const char *type)
{
    return type && text_matches("float32|float|fp32", type);
}
