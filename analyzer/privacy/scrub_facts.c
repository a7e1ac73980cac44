/* Scrubs a fact's value as text, but for the words that the diagnosis reads. */
#include "analyzer/privacy/scrub_facts.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/privacy/anonymize.h"
#include "common/base/text.h"
#include "common/engines/command.h"
#include "common/engines/facts.h"
#include "common/format/phase.h"
#include "common/model/document.h"
#include "common/model/model_config.h"
#include "common/settings/redact.h"

static const struct engine_setting *setting_in(const struct engine *engine, const char *flag)
{
    return engine_find(engine, flag, strcspn(flag, ".="));
}

static bool is_known_flag(const char *flag)
{
    for (const struct engine *engine = engines_general(); engine; engine = engine->next)
        if (setting_in(engine, flag))
            return true;
    return false;
}

/* Whether it is made of numbers and an engine's own words, whatever the user is called. */
static bool is_known_value(const char *flag, const char *value)
{
    bool is_known = !strcmp(value, REDACTED);
    for (const struct engine *engine = engines_general(); engine && !is_known;
         engine = engine->next) {
        const struct engine_setting *setting = setting_in(engine, flag);
        char *kept = setting && setting->type != VALUE_PATH ? kept_value(setting, value) : NULL;
        is_known = kept && !strcmp(kept, value);
        free(kept);
    }
    return is_known;
}

/* `flag` is the last before the word, or "". */
static const char *scrub_word(struct scrubber *scrubber, const char *flag, const char *word)
{
    if (is_known_value(flag, word))
        return word;
    return scrub_path(scrubber,
                      scrubber->anonymizes ? anonymize_path(&scrubber->hidden, word) : word);
}

/* --flag, --flag=value or NAME=value. */
static const char *scrub_flag(struct scrubber *scrubber, const char *word)
{
    const char *equals = strchr(word, '=');
    if (!is_known_flag(word))
        return scrub_text(scrubber, word);
    return equals ? format("%.*s=%s", (int)(equals - word), word,
                           scrub_word(scrubber, word, equals + 1))
                  : word;
}

static struct command_words split(const char *line)
{
    struct command_words split = command_split(line);
    keep(split.words);
    return split;
}

/* Earlier tracers recorded nearly all of a command, so the list of what may be kept is applied
 * again. */
static const char *scrub_words(struct scrubber *scrubber, struct command_words line)
{
    if (!line.count)
        return "";
    line = split(keep(redact_command(line.count, line.words)));
    struct command_parts command = command_read(line.count, line.words);
    const char *flag = "";
    char *result;
    size_t size;
    FILE *out = need(open_memstream(&result, &size));
    for (int i = 0; i < line.count; i++) {
        const char *word = line.words[i];
        if (i == command.script && text_matches("-m*", word))
            word = format("-m%s", scrub_word(scrubber, "", word + strlen("-m")));
        else if (i && *word == '-')
            word = scrub_flag(scrubber, flag = word);
        else if (!command.names_engine || i <= command.target || i >= command.arguments)
            word = scrub_word(scrubber, flag, word);
        fprintf(out, "%s%s", i ? " " : "", (char *)keep(text_shell_quote(word)));
    }
    return keep(fclose(out) ? NULL : result);
}

/* They also recorded `sh -c 'ENGINE FLAGS'` as it was, and the diagnosis reads those flags. */
static const char *scrub_command(struct scrubber *scrubber, const char *recorded)
{
    struct command_words line = split(recorded);
    struct command_parts shell = command_read(line.count, line.words);
    struct command_words inner =
        split(shell.is_wrapper && shell.is_code && line.count == 3 ? line.words[2] : "");
    if (!command_read(inner.count, inner.words).engine)
        return scrub_words(scrubber, line);
    line.count--;
    return format("%s %s", scrub_words(scrubber, line),
                  (char *)keep(text_shell_quote(scrub_words(scrubber, inner))));
}

static const char *scrub_setting(struct scrubber *scrubber, const char *entry)
{
    char *listed = redact_assignment(entry);
    return listed ? scrub_flag(scrubber, keep(listed)) : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): a listed configuration is shallow
static void empty_private_strings(struct scrubber *scrubber, json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        const char *text = json_string_value(value);
        bool is_hidden = scrubber->anonymizes && !strcmp(json_object_iter_key(at), "model_type");
        if (text && (is_hidden || scrub_text(scrubber, text) != text))
            json_string_set(value, "");
        empty_private_strings(scrubber, value);
    }
}

/* Earlier tracers recorded every key. A listed one is a library's, whatever the user is called. */
static const char *scrub_json(struct scrubber *scrubber, const char *json)
{
    struct document_trouble unused;
    json_t *recorded = document_parse_json(keep(strdup(json)), strlen(json), &unused);
    if (!recorded)
        return NULL;
    json_t *listed = need(model_config_listed(recorded));
    empty_private_strings(scrubber, listed);
    const char *text = keep(json_dumps(listed, JSON_COMPACT));
    json_decref(listed);
    json_decref(recorded);
    return text;
}

/* "NAME 12.8.4.1+LABEL" has no address. */
static const char *scrub_package(struct scrubber *scrubber, const char *package)
{
    int name = (int)strcspn(package, " "), numbers = (int)strspn(package + name, " 0123456789.");
    return format("%s%.*s%s", scrub_path(scrubber, format("%.*s", name, package)), numbers,
                  package + name, scrub_text(scrubber, package + name + numbers));
}

/* What the tracer observed is made of listed words already, but a trace can come from anywhere. */
static const char *scrub_observed(const char *key, const char *entry)
{
    size_t length = strcspn(entry, "=");
    const char *name = format("%.*s", (int)length, entry),
               *value = entry + length + !!entry[length];
    if (!strcmp(key, "fact"))
        return !strcmp(entry, "forget") || (name_index(fact_names, FACT_COUNT, name) >= 0 &&
                                            !value[strspn(value, "0123456789+-.e")])
                   ? entry
                   : NULL;
    bool is_known = false;
    FOR_ENGINES (engine) {
        const struct engine_setting *setting = engine_find_observed(engine, name, length);
        char *kept = setting && setting->type != VALUE_PATH ? kept_value(setting, value) : NULL;
        is_known |= setting && (text_matches("null|true|false|" REDACTED, value) ||
                                (kept && !strcmp(kept, value)));
        free(kept);
    }
    return is_known ? entry : NULL;
}

static const char *scrub_value(struct scrubber *scrubber, const char *key, const char *value)
{
    if (text_matches("private", key))
        return NULL;
    if (text_matches("host", key))
        return private_names_host(scrubber->names, value);
    if (text_matches("command", key))
        return scrub_command(scrubber, value);
    if (text_matches("setting|derived|given|fact", key))
        return scrub_observed(key, value);
    if (text_matches("env|config", key))
        return scrub_setting(scrubber, value);
    if (scrubber->anonymizes && !(value = anonymize_fact(&scrubber->hidden, key, value)))
        return NULL;
    if (text_matches("package", key))
        return scrub_package(scrubber, value);
    if (text_matches("*.config|*.preprocessor", key))
        return scrub_json(scrubber, value);
    return text_matches("*.bytes|*.gguf", key) ? value : scrub_path(scrubber, value);
}

const char *scrub_fact(struct scrubber *scrubber, const char *fact)
{
    const char *equals = strchr(fact, '=');
    const char *key = equals ? format("%.*s", (int)(equals - fact), fact) : NULL;
    const char *value = key ? scrub_value(scrubber, key, equals + 1) : NULL;
    return value ? format("%s=%s", key, value) : NULL;
}
