/* A value is kept only if all of it is numbers and listed words. */
#include "common/settings/kept_value.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

enum {
    MAX_VALUE_BYTES = 2048,
    MAX_WORD_BYTES = 64,
    MAX_DIGITS = 24,
    MAX_JSON_CONTAINERS = 32 /* the parser recurses, and the tracer's stack may be small */
};

static bool is_number(const char *word)
{
    const char *digits = word + (*word == '-' || *word == '+');
    const char *end = digits + strspn(digits, "0123456789_");
    if (*end == '.')
        end += 1 + strspn(end + 1, "0123456789");
    if (*end == 'e' && end[1] >= '0' && end[1] <= '9')
        end += 1 + strspn(end + 1, "0123456789");
    return digits + strcspn(digits, "0123456789") < end && end - digits <= MAX_DIGITS &&
           text_matches("|k|m|g|t|kb|mb|gb|tb|kib|mib|gib|tib", end);
}

/* Capitals make no difference. A listed word that ends in '*' may go on with hexadecimal digits and
 * dashes, as a UUID does. */
static bool is_listed(const char *words, const char *word)
{
    for (size_t length; words && *words; words += length + (words[length] != '\0')) {
        char listed[MAX_WORD_BYTES];
        length = strcspn(words, "|");
        size_t fixed = length - (length && words[length - 1] == '*');
        if (fixed < sizeof listed && !strncmp(text_lower(listed, words, fixed), word, fixed) &&
            !word[fixed + (fixed < length ? strspn(word + fixed, "0123456789abcdef-") : 0)])
            return true;
    }
    return false;
}

static bool is_plain(const char *words, bool takes_numbers, const char *text, size_t length)
{
    char word[MAX_WORD_BYTES] = "";
    if (length >= sizeof word || memchr(text, '\0', length))
        return false;
    text_lower(word, text, length);
    return is_listed(words, word) || (takes_numbers && is_number(word));
}

static bool is_plain_list(const char *words, const char *text)
{
    static const char separators[] = " ,;:=/[]";
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        if (!is_plain(words, true, text, length))
            return false;
    }
    return true;
}

bool kept_keys(const struct engine_setting *setting, const char *dotted, size_t length)
{
    for (const char *end = dotted + length, *key = dotted; key < end; key += length) {
        const char *dot = memchr(key + 1, '.', (size_t)(end - key - 1));
        length = (size_t)((dot ? dot : end) - key);
        if (setting->type != VALUE_JSON || !is_plain(setting->words, false, key + 1, length - 1))
            return false;
    }
    return true;
}

/* Returns a new reference, or NULL without memory. */
static json_t *filter(const char *words, json_t *value) // NOLINT(misc-no-recursion): bounded
{
    if (json_is_string(value) &&
        !is_plain(words, true, json_string_value(value), json_string_length(value)))
        return json_string(REDACTED);
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);

    json_t *kept = json_is_array(value) ? json_array() : json_object(), *member;
    const char *key;
    int trouble = 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        trouble |= json_array_append_new(kept, filter(words, json_array_get(value, i)));
    json_object_foreach(value, key, member) trouble |=
        is_plain(words, false, key, strlen(key))
            ? json_object_set_new(kept, key, filter(words, member))
            : json_object_set_new(kept, REDACTED, json_string(REDACTED));
    if (trouble)
        json_decref(kept);
    return trouble ? NULL : kept;
}

static char *kept_json(const char *words, const char *text)
{
    size_t containers = 0;
    for (const char *at = text; (at = strpbrk(at, "{[")); at++)
        containers++;
    json_t *value = containers <= MAX_JSON_CONTAINERS ? json_loads(text, 0, NULL) : NULL;
    json_t *kept = value ? filter(words, value) : NULL;
    char *result = kept ? json_dumps(kept, JSON_REAL_PRECISION(12)) : NULL;
    json_decref(kept);
    json_decref(value);
    if (result && strlen(result) > MAX_VALUE_BYTES) {
        free(result);
        return NULL;
    }
    return result;
}

static bool is_of_type(const struct engine_setting *setting, const char *value)
{
    const char *words = setting->words;
    switch (setting->type) {
    case VALUE_SWITCH: /* as a file of settings turns it on */
        return is_plain("true|yes|on", false, value, strlen(value));
    case VALUE_NUMBER:
    case VALUE_WORD:
        return is_plain(words, setting->type == VALUE_NUMBER, value, strlen(value));
    case VALUE_JSON: /* key=value pairs, or the value of one dotted key */
        return is_plain_list(words, value) || is_plain("true|false", false, value, strlen(value));
    case VALUE_LIST:
        return is_plain_list(words, value);
    default:
        return command_is_path(value) && (!words || text_matches(words, value));
    }
}

char *kept_value(const struct engine_setting *setting, const char *value)
{
    if (strlen(value) > MAX_VALUE_BYTES)
        return NULL;
    if (setting->type == VALUE_JSON && value[strspn(value, " \t\r\n")] == '{')
        return kept_json(setting->words, value);
    return is_of_type(setting, value) ? strdup(value) : NULL;
}
