/* Turns an engine's YAML file of settings into flags, as vLLM and SGLang do. */
#pragma once

#include "common/engines/engine.h"
#include "common/model/document.h"

/* Gives each flag, in the file's order, with its value as it was: nothing is redacted. A switch's
 * value is "true". `engine`, which may be NULL, spells out abbreviations. Returns false, having
 * given none, if the file cannot be read. */
bool config_file_read(const char *path, const struct engine *engine,
                      void (*take)(void *argument, const char *flag, const char *value),
                      void *argument, struct document_trouble *trouble);
