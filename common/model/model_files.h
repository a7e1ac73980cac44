/* Reads what a model's local files say of its size and shape. Only numbers and a few type names are
 * taken. The tracer stores these facts in the trace; `report --model` reads them afresh. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/model/gguf.h"

/* The key of what is no fact, but a sentence on a file that could not be read. */
#define MODEL_NOTE "note"

/* `name` is a folder with a config.json, a GGUF file, or the id of a model in the Hugging Face
 * cache at `hub`. Returns false, having given no fact, if it is none of these. */
bool model_files_read(const char *name, const char *hub, model_fact_sink *sink, void *argument);

/* The Hugging Face cache that the environment names, to be freed, or NULL. */
char *model_files_hub(void);

/* Returns a safetensors header without its free-form parts, which could hold anything, to be freed.
 * Returns NULL if it is not one. Needs little stack. */
char *model_files_tensors(const char *header, size_t size);
