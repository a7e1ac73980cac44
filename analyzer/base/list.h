/* Lists that grow in the arena. */
#pragma once

#include "analyzer/base/arena.h"

#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }

/* Adds a zeroed item and returns its address, which the next addition may change. */
#define LIST_ADD(list)                                                                        \
    ((list).items = list_grow((list).items, (list).count, sizeof(__typeof__(*(list).items))), \
     &(list).items[(list).count++])
__attribute__((returns_nonnull)) void *list_grow(void *items, size_t count, size_t size);

#define FOR_EACH(item, list) \
    for (__auto_type item = (list).items; item && item < (list).items + (list).count; item++)

/* `compare` takes pointers to two items. */
#define LIST_SORT(list, compare)                                                                  \
    ((list).count ? qsort((list).items, (list).count, sizeof(__typeof__(*(list).items)), compare) \
                  : (void)0)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef LIST(const char *) text_list;
