/* Finds a Python object by a name, as the interpreter would if no code had a say: a property or a
 * __getattr__ finds nothing. Each returns 0 for an object that is not there. */
#pragma once

#include "interpose/stacks/python/heap.h"

/* A local variable, or failing one of that name a global. */
uintptr_t lookup_variable(struct heap *heap, uintptr_t frame, const char *name);

/* A dict's value by its key, a sequence's item by its index, or else an attribute. */
uintptr_t lookup_member(struct heap *heap, uintptr_t object, const char *name);

/* An attribute of the object's class. */
uintptr_t lookup_in_class(struct heap *heap, uintptr_t object, const char *name);

/* A frame's code object, or 0 for the interpreter's own frames. */
uintptr_t lookup_code(struct heap *heap, uintptr_t frame);
