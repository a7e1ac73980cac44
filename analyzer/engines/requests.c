/* Follows argparse, with vLLM's additions to it, and llama.cpp's variables. */
#include "analyzer/engines/requests.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

struct reader {
    const struct engine *engine;
    request_list whole;
    request_list dotted; /* vLLM puts these last, so they replace a whole value wherever it stood */
};

static struct setting_request *find(request_list *list, const struct engine_setting *known)
{
    FOR_EACH (request, *list)
        if (request->known == known)
            return request;
    return NULL;
}

/* A NULL value takes an earlier one back. */
static void put(request_list *list, struct setting_request request)
{
    struct setting_request *earlier = find(list, request.known);
    *(earlier ? earlier : LIST_ADD(*list)) = request;
}

/* 32k is 32,000, 32K is 32,768, and 32_000 is 32,000. Other text stays as it is. */
static const char *plain_number(const struct engine *engine, const char *text)
{
    static const char units[] = "kKmMgGtT";
    char *digits = keep(strdup(text)), *end = digits;
    for (const char *at = text; (*end = *at); at++)
        end += *at != '_';
    double value = strtod(digits, &end);
    const char *unit = *end && !end[1] ? strchr(units, *end) : NULL;
    if (end == digits || (*end && !unit))
        return text;
    if (!unit || engine_has_trait(engine, TRAIT_IGNORES_UNITS))
        return format("%.*s", (int)(end - digits), digits);
    int index = (int)(unit - units), power = index / 2 + 1;
    return format("%.0f", trunc(value * pow(index % 2 ? 1024 : 1000, power)));
}

/* `keys` is like ".video.num_frames". */
static void put_member(struct reader *reader, struct setting_request request, char *keys)
{
    const struct setting_request *earlier = find(&reader->dotted, request.known);
    json_t *root = earlier ? json_loads(earlier->value, 0, NULL) : NULL;
    json_t *object = root = root ? root : need(json_object());
    keys++;
    const char *key = strsep(&keys, ".");
    for (; keys; key = strsep(&keys, ".")) {
        if (!json_is_object(json_object_get(object, key)))
            json_object_set_new(object, key, json_object());
        object = json_object_get(object, key);
    }
    json_t *member = json_loads(plain_number(reader->engine, request.value), JSON_DECODE_ANY, NULL);
    json_object_set_new(object, key, member ? member : json_string(request.value));
    request.value = keep(json_dumps(root, JSON_REAL_PRECISION(12)));
    json_decref(root);
    put(&reader->dotted, request);
}

static void put_value(struct reader *reader, struct setting_request request)
{
    if (request.known->type == VALUE_SWITCH)
        request.value = "";
    else if (!strcmp(request.value, "None")) /* vLLM's word for the default */
        request.value = NULL;
    else if (request.known->type == VALUE_NUMBER)
        request.value = plain_number(reader->engine, request.value);
    put(&reader->whole, request);
}

/* The switch that `flag` turns off, or NULL. */
static const struct engine_setting *opposite_of(const struct engine *engine, const char *flag)
{
    FOR_SETTINGS (known, engine)
        if (known->opposites && text_matches(known->opposites, flag))
            return known;
    if (!text_matches("--no-*|--no_*", flag))
        return NULL;
    flag = format("--%s", flag + strlen("--no-"));
    const struct engine_setting *known = engine_find(engine, flag, strlen(flag));
    return known && known->type == VALUE_SWITCH ? known : NULL;
}

static bool is_value(const char *word)
{
    return *word != '-' || (word[1] >= '0' && word[1] <= '9');
}

/* Reads words[0], and returns how many of the words after it were its value. */
static int read_flag(struct reader *reader, int count, char *const *words, const char *where)
{
    const char *word = words[0], *equals = strchr(word, '=');
    size_t length = strcspn(word, ".="), keys_length = strcspn(word + length, "=");
    const struct engine_setting *known = engine_find(reader->engine, word, length);
    if (!known && (known = opposite_of(reader->engine, word))) {
        put(&reader->whole, (struct setting_request){known, NULL, where});
        return 0;
    }
    if (!known || !known->is_shown)
        return 0;

    struct setting_request request = {known, equals ? equals + 1 : "", where};
    int taken = 0;
    if (!equals && known->type != VALUE_SWITCH && count > 1 && is_value(words[1]))
        request.value = words[++taken];
    while (taken && known->type == VALUE_LIST && taken + 1 < count && is_value(words[taken + 1]) &&
           strcmp(words[taken + 1], REDACTED) != 0)
        request.value = format("%s %s", request.value, words[++taken]);

    if (!keys_length)
        put_value(reader, request);
    else if (known->type == VALUE_JSON)
        put_member(reader, request, keep(strndup(word + length, keys_length)));
    return taken;
}

static void read_variables(struct reader *reader, const struct replay *replay,
                           const struct engine_setting *known)
{
    char *names = keep(strdup(known->opposites ? known->opposites : ""));
    for (const char *name, *value; (name = strsep(&names, "|"));)
        if (engine_name_is_variable(name) && (value = replay_variable(replay, name)) &&
            text_matches("0|false|off|disabled", value))
            put_value(reader, (struct setting_request){known, "", format("in %s", name)});
    names = keep(strdup(known->names));
    for (const char *name, *value; (name = strsep(&names, "|"));)
        if (engine_name_is_variable(name) && (value = replay_variable(replay, name)))
            put_value(reader, (struct setting_request){known, value, format("in %s", name)});
}

/* Each process has the same file, so the first that could read it stands for all. */
static void read_file(struct reader *reader, const struct replay *replay,
                      const struct engine_setting *file)
{
    const char *where = format("in the %.*s file", (int)strcspn(file->names, "|"), file->names);
    bool has_read = false;
    FOR_EACH (process, replay->processes) {
        FOR_EACH (fact, process->inputs) {
            if (!text_matches("config=-*", *fact))
                continue;
            char *word = keep(strdup(*fact + strlen("config=")));
            read_flag(reader, 1, &word, where);
            has_read = true;
        }
        if (has_read)
            return;
    }
}

request_list requests_read(const struct replay *replay, const struct engine *engine,
                           struct command_words line)
{
    struct reader reader = {.engine = engine};
    struct command_parts command = command_read(line.count, line.words);
    /* A variable that stands for a flag is read by the engine's command, and not by its library. */
    bool is_library = command.engine != engine && *replay->processes.items[0].python;
    FOR_SETTINGS (known, engine)
        if (known->is_shown && !(is_library && *known->names == '-'))
            read_variables(&reader, replay, known);
    FOR_SETTINGS (known, engine)
        if (engine_setting_has_role(known, ROLE_SETTINGS_FILE))
            read_file(&reader, replay, known);
    for (int i = command.names_engine ? command.arguments : 0; i < line.count; i++)
        if (*line.words[i] == '-')
            i += read_flag(&reader, line.count - i, line.words + i, "on the command line");

    FOR_EACH (request, reader.dotted)
        put(&reader.whole, *request);
    request_list requests = {0};
    FOR_EACH (request, reader.whole)
        if (request->value)
            *LIST_ADD(requests) = *request;
    return requests;
}
