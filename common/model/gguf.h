/* Reads the header of a GGUF file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Keys: path, bytes, config and preprocessor (JSON), and gguf (a name, '=' and a number). */
typedef void model_fact_sink(void *argument, const char *key, const char *value);

/* Gives its whole numbers. Returns false if the file is no GGUF. */
bool gguf_read(const char *path, model_fact_sink *sink, void *argument);

struct gguf_extent {
    uint64_t header_bytes;
    uint64_t least_bytes, enough_bytes; /* of the whole file, whatever its size now */
};

/* Returns false unless the whole header is there. */
bool gguf_measure(const char *path, struct gguf_extent *extent);
