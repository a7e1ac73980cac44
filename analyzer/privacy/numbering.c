/* A hash table of kept names. */
#include "analyzer/privacy/numbering.h"

#include "analyzer/base/kept_hash.h"

struct numbered_name {
    size_t number;
    UT_hash_handle hh;
    char text[];
};

size_t numbering_of(struct numbering *numbering, const char *name)
{
    size_t length = strlen(name);
    struct numbered_name *entry;
    HASH_FIND(hh, numbering->names, name, length, entry);
    if (!entry) {
        entry = keep_zeroed(1, sizeof *entry + length + 1);
        entry->number = ++numbering->count;
        memcpy(entry->text, name, length + 1);
        HASH_ADD_KEYPTR(hh, numbering->names, entry->text, length, entry);
    }
    return entry->number;
}
