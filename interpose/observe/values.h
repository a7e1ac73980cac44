/* Copies a Python object's value. Each returns a new reference, or NULL for the address 0. */
#pragma once

#include <jansson.h>

#include "interpose/stacks/python/heap.h"

/* None, a bool, a number or a string; or the name of an enum's member or of a torch.dtype. An empty
 * container becomes [], and any other object {}. A long string is cut, and ends in "...". */
json_t *value_plain(struct heap *heap, uintptr_t object);

/* Likewise, with the members of a small container, and the attributes of an instance that are
 * neither None nor its class's defaults. Returns NULL if there are more than `max_values`. */
json_t *value_whole(struct heap *heap, uintptr_t object, int max_values);

bool value_is_true(const json_t *value);
