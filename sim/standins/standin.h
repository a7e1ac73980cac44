/* What the stand-ins share. They hold the calls that an engine needs an answer from, and that take
 * no memory; a stub makes every other export of the real library do nothing. */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNUSED __attribute__((unused))

/* A call whose first argument receives a handle: distinct, not NULL, and never followed. */
#define MAKE_HANDLE(name)                               \
    int name(uintptr_t *handle)                         \
    {                                                   \
        static _Atomic uintptr_t last;                  \
        *handle = atomic_fetch_add(&last, 4096) + 4096; \
        return 0;                                       \
    }

/* A call whose first argument receives `value`. */
#define ANSWER(name, type, value) \
    int name(type *answer)        \
    {                             \
        *answer = value;          \
        return 0;                 \
    }

#endif
