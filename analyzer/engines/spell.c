/* A setting is a call, a variable or a flag. A flag that the command cannot take is said in Python.
 */
#include "analyzer/engines/spell.h"

#include <jansson.h>
#include <string.h>

#include "common/base/text.h"
#include "common/engines/command.h"

static void say(struct spelling *spelling, const char *words)
{
    spelling->text = spelling->text ? format("%s %s", spelling->text, words) : words;
}

static void note(struct spelling *spelling, const char *clause)
{
    spelling->note = spelling->note ? format("%s; %s", spelling->note, clause) : clause;
}

void spell_variable(const char *name, const char *value, struct spelling *spelling)
{
    const char *entry = format("%s=%s", name, value);
    *LIST_ADD(spelling->env) = entry;
    say(spelling, entry);
}

static const char *in_call(const char *call, const char *value)
{
    static const char slot[] = "VALUE";
    const char *at = strstr(call, slot);
    return at ? format("%.*s%s%s", (int)(at - call), call, value ? value : "True",
                       at + strlen(slot))
              : call;
}

static const char *in_python(const struct engine_setting *setting, const char *flag,
                             const char *value)
{
    if (setting->keyword && strchr(setting->keyword, '='))
        return in_call(setting->keyword, value);
    char *name = keep(strdup(setting->keyword ? setting->keyword : flag + strspn(flag, "-")));
    for (char *at = name; (at = strchr(at, '-'));)
        *at = '_';
    bool is_word = value && *value >= 'a' && *value <= 'z';
    return format(is_word ? "%s=\"%s\"" : "%s=%s", name, value ? value : "True");
}

/* The flag's new value replaces the old one, so it has to carry the old one's other members. */
static const char *as_member(const struct launch_config *config,
                             const struct engine_setting *setting, struct wanted_change change,
                             struct spelling *spelling)
{
    if (setting->pairs_before && launch_config_is_before(config, setting->pairs_before))
        return format("%s=%s", setting->key, change.value);
    const char *now = launch_config_value(config, change.role);
    json_t *object = now && !strstr(now, REDACTED) ? json_loads(now, 0, NULL) : NULL;
    if (!json_is_object(object)) {
        json_decref(object);
        object = need(json_object());
        if (now) {
            note(spelling, "keep its other keys");
            spelling->needs_editing = true;
            spelling->args = (text_list){0};
        }
    }
    json_t *member = json_loads(change.value, JSON_DECODE_ANY, NULL);
    json_object_set_new(object, setting->key, member ? member : json_string(change.value));
    const char *text = keep(json_dumps(object, JSON_REAL_PRECISION(12)));
    json_decref(object);
    return text;
}

static bool speaks_python(const struct launch_config *config)
{
    return !config->takes_flags && config->is_python;
}

static void spell_flag(const struct launch_config *config, const struct engine_setting *setting,
                       const char *flag, const char *value, struct spelling *spelling)
{
    if (speaks_python(config)) {
        if (!spelling->text && config->engine->python_note)
            note(spelling, config->engine->python_note);
        say(spelling,
            format(spelling->text ? "and %s" : "In Python, %s", in_python(setting, flag, value)));
        return;
    }
    if (setting->type == VALUE_SWITCH && value && !strcmp(value, "False")) {
        flag = format("--no-%s", flag + strspn(flag, "-"));
        value = NULL;
    }
    say(spelling,
        value ? format("%s %s", flag, (const char *)keep(text_shell_quote(value))) : flag);
    if (!config->takes_flags || spelling->needs_editing)
        return;
    *LIST_ADD(spelling->args) = flag;
    if (value)
        *LIST_ADD(spelling->args) = value;
}

bool engine_can_change(const struct launch_config *config, enum role role)
{
    const struct engine_setting *setting = launch_config_setting(config, role);
    return setting && !launch_config_obstacle(config, role) &&
           !(speaks_python(config) && setting->keyword && !strcmp(setting->keyword, "none"));
}

bool engine_spell(const struct launch_config *config, struct wanted_change change,
                  struct spelling *spelling)
{
    if (!engine_can_change(config, change.role))
        return false;
    const struct engine_setting *setting = launch_config_setting(config, change.role);
    const char *name = launch_config_name(config, change.role);
    const char *value = !change.value  ? setting->on
                        : setting->key ? as_member(config, setting, change, spelling)
                                       : change.value;
    if (setting->call)
        say(spelling, in_call(setting->call, value));
    else if (engine_name_is_variable(name))
        spell_variable(name, value ? value : "1", spelling);
    else
        spell_flag(config, setting, name, value, spelling);
    const char *space = setting->with && !change.value ? strchr(setting->with, ' ') : NULL;
    if (space)
        spell_flag(config, setting, format("%.*s", (int)(space - setting->with), setting->with),
                   space + 1, spelling);
    if (setting->note)
        note(spelling, setting->note);
    return true;
}
