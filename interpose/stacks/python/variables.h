/* Reads the variables of the calling thread's own frames. It runs no Python code, needs no GIL and
 * keeps no object. An object that it gives is held by its frame until the hook returns. */
#pragma once

#include "interpose/stacks/python/objects.h"

struct variable {
    const char *name; /* ASCII, or "" */
    const void *object;
};

/* The frame's arguments by name, from index 0. Returns false after the last. The object is NULL if
 * it is gone, or if a closure shares it, since another thread could then drop it. */
bool variables_argument(const struct interpreter *in, const void *frame, int index,
                        struct variable *argument);

/* A method's `self` or `cls`, and in *class_name the name of its class; or NULL. */
const void *variables_owner(const struct interpreter *in, const void *frame,
                            const char **class_name);

/* Looks among the locals of `frame` and its callers, their own objects' attributes and a script's
 * globals, for an instance of a class named `base`. Returns it or 0, and gives the name of its own
 * class. Takes system calls, and gives up after a set number. */
enum {
    VARIABLES_NAME_SIZE = 64
};
uintptr_t variables_find_instance(const struct interpreter *in, const void *frame, const char *base,
                                  char class_name[VARIABLES_NAME_SIZE]);
