/* Reads the header of a GGUF file. */
#pragma once

#include <stdbool.h>

/* Keys: path, bytes, config and preprocessor (JSON), and gguf (a name, '=' and a number). */
typedef void model_fact_sink(void *argument, const char *key, const char *value);

/* Gives its whole numbers. Returns false if the file is no GGUF. */
bool gguf_read(const char *path, model_fact_sink *sink, void *argument);
