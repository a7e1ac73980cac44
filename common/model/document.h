/* Reads JSON and YAML files as Python's json.load and yaml.safe_load do, within a small stack. Any
 * thread may call. Each function returns a new reference; or NULL, and then `trouble` says why, in
 * words that quote nothing of the file. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct document_trouble {
    char text[128];
    bool is_absent; /* there is no such file */
};

/* These never open a pipe or a device. In JSON, every number is a real, and Infinity and NaN are 0.
 */
json_t *document_read_json(const char *path, size_t max_bytes, struct document_trouble *trouble);
json_t *document_read_yaml(const char *path, size_t max_bytes, struct document_trouble *trouble);

/* Likewise, for text that is terminated. Changes it. */
json_t *document_parse_json(char *text, size_t size, struct document_trouble *trouble);

/* For JSON that is not Python's: `flags` are jansson's, and NULL comes with no reason. */
json_t *document_parse_strict_json(const char *text, size_t size, size_t flags);
