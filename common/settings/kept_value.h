/* Holds a setting's value against the type and the words that the engine's data gives it. */
#pragma once

#include <stddef.h>

#include "common/engines/command.h"

/* Returns the value, less the unlisted members of JSON, to be freed. Returns NULL if it is not of
 * the setting's type, or without memory. */
char *kept_value(const struct engine_setting *setting, const char *value);

/* Whether each part of a dotted name, such as ".video.num_frames", is a listed key of its JSON. */
bool kept_keys(const struct engine_setting *setting, const char *dotted, size_t length);
