/* The built-in engines, and the names of their settings. Any thread may call. */
#pragma once

#include <stddef.h>

#include "common/engines/engine.h"

/* Stands in for an engine that is not recognised. The real ones follow it, by their folders' names.
 */
const struct engine *engines_general(void);

#define FOR_ENGINES(each) \
    for (const struct engine *each = engines_general()->next; each; each = each->next)
#define FOR_SETTINGS(each, engine) \
    for (const struct engine_setting *each = (engine)->settings; each; each = each->next)

/* The first mistake in the built-in data, or NULL. */
const char *engines_mistake(void);

/* Whether `text` matches that list of the engine; or of any, the general one included. */
bool engine_lists(const struct engine *engine, enum engine_list list, const char *text);
bool engines_list(enum engine_list list, const char *text);

bool engine_builds_on(const struct engine *engine, const struct engine *other);

/* The setting that the first `length` bytes of `name` mean to the engine, or NULL. `name` is a
 * variable, or a flag in any form that the engine takes: with '_' for '-', or abbreviated. */
const struct engine_setting *engine_find(const struct engine *engine, const char *name,
                                         size_t length);

/* Likewise, but only by one of its full names. */
const struct engine_setting *engine_find_exactly(const struct engine *engine, const char *name,
                                                 size_t length);

/* Likewise, and also by the keyword of a setting that has no flag. */
const struct engine_setting *engine_find_observed(const struct engine *engine, const char *name,
                                                  size_t length);

/* Of a setting's names, flags begin with a dash and variables with a capital. */
static inline bool engine_name_is_variable(const char *name)
{
    return *name >= 'A' && *name <= 'Z';
}
