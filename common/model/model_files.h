/* Reads what a model's local files say of its size and shape. Only numbers and a few type names are
 * taken. The tracer stores these facts in the trace; `report --model` reads them afresh. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/model/gguf.h"

/* `name` is a folder with a config.json, a GGUF file, or the id of a model in the Hugging Face
 * cache at `hub`. Returns false, having given no fact, if it is none of these. */
bool model_files_read(const char *name, const char *hub, model_fact_sink *sink, void *argument);

/* The Hugging Face cache that the environment names, to be freed, or NULL. */
char *model_files_hub(void);

/* Blanks the free-form part of a safetensors header, which could hold anything. */
void model_files_blank_metadata(char *header);
