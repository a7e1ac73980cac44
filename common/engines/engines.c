/* Parses the built-in data on first use, and searches it. */
#include "common/engines/engines.h"

#include <pthread.h>
#include <string.h>

#include "common/base/embed.h"
#include "common/base/text.h"
#include "common/engines/engine_file.h"

/* The build joins general.conf and each folder's engine.conf. */
EMBED_TEXT(built_in_engines, BUILT_IN_ENGINES);

static struct {
    char *text;
    const struct engine *first;
    char error[ENGINE_ERROR_SIZE];
} built_in;

static void parse_built_in(void)
{
    static const struct engine without_memory = {.folder = "", .name = "the engine"};
    built_in.text = strdup(built_in_engines);
    built_in.first = built_in.text ? engine_file_parse(built_in.text, built_in.error) : NULL;
    if (!built_in.first)
        built_in.first = &without_memory;
}

const struct engine *engines_general(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse_built_in);
    return built_in.first;
}

const char *engines_mistake(void)
{
    engines_general();
    return *built_in.error ? built_in.error : NULL;
}

bool engine_lists(const struct engine *engine, enum engine_list list, const char *text)
{
    return engine->lists[list] && text_matches(engine->lists[list], text);
}

bool engines_list(enum engine_list list, const char *text)
{
    for (const struct engine *engine = engines_general(); engine; engine = engine->next)
        if (engine_lists(engine, list, text))
            return true;
    return false;
}

bool engine_builds_on(const struct engine *engine, const struct engine *other)
{
    return engine_lists(engine, LIST_BUILDS_ON, other->folder);
}

static bool has_name(const struct engine_setting *setting, const char *name, size_t length,
                     bool may_be_short)
{
    for (const char *known = setting->names;; known++) {
        size_t same = 0;
        while (same < length && known[same] && known[same] != '|' &&
               (known[same] == name[same] || (same > 1 && known[same] == '-' && name[same] == '_')))
            same++;
        const char *end = strchrnul(known + same, '|');
        if (same == length && (may_be_short || end == known + same))
            return true;
        if (!*(known = end))
            return false;
    }
}

const struct engine_setting *engine_find_observed(const struct engine *engine, const char *name,
                                                  size_t length)
{
    FOR_SETTINGS (setting, engine)
        if (has_name(setting, name, length, false))
            return setting;
    return NULL;
}

const struct engine_setting *engine_find_exactly(const struct engine *engine, const char *name,
                                                 size_t length)
{
    bool is_outer_name = *name == '-' || engine_name_is_variable(name);
    return is_outer_name ? engine_find_observed(engine, name, length) : NULL;
}

const struct engine_setting *engine_find(const struct engine *engine, const char *name,
                                         size_t length)
{
    const struct engine_setting *found = engine_find_exactly(engine, name, length);
    if (found || !engine_has_trait(engine, TRAIT_TAKES_ABBREVIATIONS) || length <= 2 ||
        strncmp(name, "--", 2) != 0)
        return found;
    FOR_SETTINGS (setting, engine) {
        if (!has_name(setting, name, length, true))
            continue;
        if (found)
            return NULL;
        found = setting;
    }
    /* The data lists only some of an engine's flags, and a path is nearly any text. */
    return found && found->type != VALUE_PATH ? found : NULL;
}
