/* A key is a flag without its dashes. A list is several words, and a mapping is JSON. */
#include "common/model/config_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/engines/engines.h"

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_FLAG_BYTES = 128
};

static void put_word(FILE *out, const json_t *value)
{
    if (json_is_string(value))
        fputs(json_string_value(value), out);
    else
        json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
}

/* To be freed; NULL without memory. */
static char *words_of(const json_t *value)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    if (!json_is_array(value))
        put_word(out, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i ? " " : "", out);
        put_word(out, json_array_get(value, i));
    }
    if (!fclose(out))
        return text;
    free(text);
    return NULL;
}

/* Returns the engine's setting of that name, or NULL. */
static const struct engine_setting *spell_flag(char flag[MAX_FLAG_BYTES], const char *key,
                                               const struct engine *engine)
{
    snprintf(flag, MAX_FLAG_BYTES, "--%s", key);
    size_t length = strcspn(flag, ".");
    for (char *at = flag; (at = memchr(at, '_', length - (size_t)(at - flag)));)
        *at = '-';
    const struct engine_setting *known = engine ? engine_find(engine, flag, length) : NULL;
    if (known && known->is_shown)
        snprintf(flag, MAX_FLAG_BYTES, "%.*s%s", (int)strcspn(known->names, "|"), known->names,
                 strchrnul(key, '.'));
    return known;
}

bool config_file_read(const char *path, const struct engine *engine,
                      void (*take)(void *argument, const char *flag, const char *value),
                      void *argument, struct document_trouble *trouble)
{
    json_t *root = document_read_yaml(path, MAX_FILE_BYTES, trouble);
    bool is_read = json_is_object(root) || json_is_null(root);
    if (root && !is_read)
        snprintf(trouble->text, sizeof trouble->text, "it is not made of `name: value` pairs");
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        char flag[MAX_FLAG_BYTES];
        const char *key = json_object_iter_key(at);
        const struct engine_setting *known = spell_flag(flag, key, engine);
        const json_t *value = json_object_iter_value(at);
        bool is_default = json_is_null(value) || (json_is_false(value) && !strchr(key, '.') &&
                                                  (!known || known->type == VALUE_SWITCH));
        char *words = is_default || strchr(key, '=') ? NULL : words_of(value);
        if (words && *words)
            take(argument, flag, words);
        free(words);
    }
    json_decref(root);
    return is_read;
}
