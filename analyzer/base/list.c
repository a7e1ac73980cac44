/* Grows a list. */
#include "analyzer/base/list.h"

#include <string.h>

/* The capacity is the count, rounded up to a power of two. */
void *list_grow(void *items, size_t count, size_t size)
{
    if (!(count & (count - 1))) {
        void *grown = keep_zeroed(2 * count, size);
        items = count ? memcpy(grown, items, count * size) : grown;
    }
    memset((char *)items + count * size, 0, size);
    return items;
}
