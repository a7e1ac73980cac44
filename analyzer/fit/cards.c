/* Reads the built-in table. */
#include "analyzer/fit/cards.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "analyzer/base/amounts.h"
#include "common/base/embed.h"
#include "common/base/text.h"

EMBED_TEXT(cards_text, "analyzer/fit/cards.json");

static json_t *part(const char *name)
{
    static json_t *table;
    table = table ? table : need(json_loads(cards_text, 0, NULL));
    return json_object_get(table, name);
}

static uint64_t count_in(const json_t *row, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(row, key));
}

static const char *text_in(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

/* "RTX 4090" and "rtx-4090" are one name. */
static const char *squeezed(const char *name)
{
    char *result = keep_zeroed(strlen(name) + 1, 1), *out = result;
    for (; *name; name++)
        if (!strchr(" -_", *name))
            *out++ = (char)toupper((unsigned char)*name);
    return result;
}

static struct card card_of(const json_t *row)
{
    const char *names = text_in(row, "names"), *guessed = text_in(row, "guessed");
    return (struct card){*names ? format("%.*s", (int)strcspn(names, "|"), names) : NULL,
                         *names ? text_in(row, "driver_name") : NULL,
                         count_in(row, "total") * MIB,
                         count_in(row, "reserved"),
                         count_in(row, "capability"),
                         count_in(row, "multiprocessors"),
                         count_in(row, "context"),
                         count_in(row, "ranks"),
                         count_in(row, "all_reduce"),
                         strstr(guessed, "context"),
                         strstr(guessed, "all_reduce"),
                         false};
}

bool cards_find(const char *name, struct card *card)
{
    const char *wanted = squeezed(name), *bare = wanted + (text_matches("NVIDIA*", wanted) ? 6 : 0);
    for (size_t i = 0; i < json_array_size(part("cards")); i++) {
        const json_t *row = json_array_get(part("cards"), i);
        if (text_matches(squeezed(text_in(row, "names")), bare) ||
            !strcmp(squeezed(text_in(row, "driver_name")), wanted)) {
            *card = card_of(row);
            return true;
        }
    }
    return false;
}

struct card cards_any(uint64_t total_bytes)
{
    struct card card = card_of(part("any_card"));
    card.total_bytes = total_bytes;
    return card;
}

const char *cards_list(const char *start)
{
    const char *list = "";
    start = squeezed(start);
    for (size_t i = 0; i < json_array_size(part("cards")); i++) {
        const char *name = card_of(json_array_get(part("cards"), i)).name;
        if (name && !strncmp(squeezed(name), start, strlen(start)))
            list = format("%s%s%s", list, *list ? ", " : "", name);
    }
    return list;
}

uint64_t cards_kernels_mib(void)
{
    return count_in(part("any_engine"), "kernels_mib");
}

const char *cards_for_vllm(const struct card *card, uint64_t context_mib)
{
    json_t *figures =
        need(json_pack("{s:I, s:I, s:O}", "context_mib", (json_int_t)context_mib, "all_reduce_mib",
                       (json_int_t)card->all_reduce_mib, "versions", part("vllm")));
    const char *text = keep(json_dumps(figures, JSON_COMPACT));
    json_decref(figures);
    return text;
}

bool cards_measurement(const struct card *card, const char *engine_folder, const char *version,
                       struct measurement *measurement)
{
    const json_t *versions = part(engine_folder), *row = NULL;
    for (size_t i = 0; *version && i < json_array_size(versions); i++)
        if (!row || strverscmp(text_in(json_array_get(versions, i), "since"), version) <= 0)
            row = json_array_get(versions, i);
    if (row)
        *measurement = (struct measurement){
            card->name && text_matches(text_in(row, "on"), card->name) &&
                text_matches(text_in(row, "measured"), version),
            (count_in(row, "most_graphs_mib") - count_in(row, "graphs_mib")) * MIB};
    return row;
}
