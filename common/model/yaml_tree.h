/* Gives a YAML document the types that PyYAML would, as a tree of JSON values. */
#pragma once

#include <jansson.h>

/* Returns a new reference, which is null for an empty document; or NULL, with the reason in
 * `trouble`. The tree is of bounded depth and size, with its aliases counted in full. */
json_t *yaml_tree_parse(const char *text, size_t size, char *trouble, size_t trouble_size);
