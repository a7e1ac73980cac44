/* Compares names one by one: hashing them as Python does would need its secret. */
#include "interpose/observe/lookup.h"

#include <stdlib.h>

enum {
    MAX_MEMBERS = 4096,
    MAX_BASES = 32,
    NAME_SIZE = 128,
};

/* A PyMemberDef. */
struct slot {
    uintptr_t name;
    int type;
    int64_t offset;
    uint64_t rest[2];
};
enum {
    SLOT_OBJECT = 6,
    SLOT_OBJECT_OR_ERROR = 16
};

static bool is_named(struct heap *heap, uintptr_t string, const char *name)
{
    char text[NAME_SIZE];
    return heap_flags(heap, string) & TYPE_IS_STRING &&
           heap_word(heap, string, OBJECT_SIZE) == strlen(name) &&
           heap_string(heap, string, text, sizeof text) && !strcmp(text, name);
}

static uintptr_t by_key(struct heap *heap, struct members members, const char *name)
{
    for (uint64_t i = 0; members.keys && i < members.count && i < MAX_MEMBERS; i++)
        if (is_named(heap, heap_key(heap, members, i), name))
            return heap_value(heap, members, i);
    return 0;
}

uintptr_t lookup_code(struct heap *heap, uintptr_t frame)
{
    const struct interpreter *in = heap_interpreter(heap);
    uint8_t owner = 0;
    if (in->layout.minor >= 12)
        heap_read(heap, frame, in->layout.frame_owner, &owner, sizeof owner);
    uintptr_t code =
        owner < OWNER_FIRST_INTERNAL ? heap_word(heap, frame, in->layout.frame_code) : 0;
    code &= ~(uintptr_t)REFERENCE_TAG_BITS;
    return heap_word(heap, code, OBJECT_TYPE) == (uintptr_t)in->code_type ? code : 0;
}

static int64_t index_among(struct heap *heap, uintptr_t tuple, const char *name)
{
    struct members names = heap_items(heap, tuple);
    for (uint64_t i = 0; i < names.count && i < MAX_MEMBERS; i++)
        if (is_named(heap, heap_value(heap, names, i), name))
            return (int64_t)i;
    return -1;
}

/* Before 3.11, the variables that a closure shares come after the others, under their own names. */
static int64_t old_shared_index(struct heap *heap, uintptr_t code, const char *name)
{
    uintptr_t cells = heap_word(heap, code, OLD_CODE_CELL_NAMES);
    int64_t first = (uint32_t)heap_word(heap, code, OLD_CODE_LOCAL_COUNT);
    int64_t index = index_among(heap, cells, name);
    if (index >= 0)
        return first + index;
    index = index_among(heap, heap_word(heap, code, OLD_CODE_FREE_NAMES), name);
    return index < 0 ? -1 : first + (int64_t)heap_word(heap, cells, OBJECT_SIZE) + index;
}

uintptr_t lookup_variable(struct heap *heap, uintptr_t frame, const char *name)
{
    const struct python_layout *layout = &heap_interpreter(heap)->layout;
    uintptr_t code = lookup_code(heap, frame);
    int64_t index = layout->minor < 11 ? old_shared_index(heap, code, name) : -1;
    if (index < 0)
        index = index_among(heap, heap_word(heap, code, layout->code_local_names), name);
    if (index < 0)
        return by_key(heap, heap_items(heap, heap_word(heap, frame, layout->frame_globals)), name);
    uintptr_t reference = heap_word(heap, frame, layout->frame_locals + 8 * (size_t)index);
    return reference & 2 /* a tagged integer */
               ? 0
               : heap_unwrap(heap, reference & ~(uintptr_t)REFERENCE_TAG_BITS);
}

static bool find_slot(struct heap *heap, uintptr_t object, const char *name, uintptr_t *value)
{
    uintptr_t type = heap_word(heap, object, OBJECT_TYPE);
    for (int depth = 0; type && depth < MAX_BASES;
         depth++, type = heap_word(heap, type, TYPE_BASE)) {
        struct slot slot = {.name = 1};
        for (size_t i = 0; slot.name && i < MAX_MEMBERS; i++) {
            char text[NAME_SIZE];
            heap_read(heap, heap_word(heap, type, TYPE_SLOTS), i * sizeof slot, &slot, sizeof slot);
            if ((slot.type == SLOT_OBJECT || slot.type == SLOT_OBJECT_OR_ERROR) &&
                !strcmp(heap_c_string(heap, slot.name, text, sizeof text), name)) {
                *value = heap_word(heap, object, (size_t)slot.offset);
                return true;
            }
        }
    }
    return false;
}

uintptr_t lookup_in_class(struct heap *heap, uintptr_t object, const char *name)
{
    uintptr_t type = heap_word(heap, object, OBJECT_TYPE), found = 0;
    struct members bases = heap_items(heap, heap_word(heap, type, TYPE_BASES));
    for (uint64_t i = 0; !found && i < bases.count && i < MAX_BASES; i++) {
        uintptr_t base = heap_value(heap, bases, i);
        if (heap_word(heap, base, TYPE_FLAGS) & TYPE_IS_ON_HEAP)
            found = by_key(heap, heap_items(heap, heap_word(heap, base, TYPE_DICTIONARY)), name);
    }
    return found;
}

uintptr_t lookup_member(struct heap *heap, uintptr_t object, const char *name)
{
    struct members items = heap_items(heap, object);
    if (!items.keys && *name >= '0' && *name <= '9') {
        uint64_t index = strtoull(name, NULL, 10);
        return index < items.count ? heap_value(heap, items, index) : 0;
    }
    uintptr_t found = by_key(heap, items, name);
    if (!found)
        found = by_key(heap, heap_attributes(heap, object), name);
    if (found || find_slot(heap, object, name, &found))
        return found;
    found = lookup_in_class(heap, object, name);
    uintptr_t get = heap_word(heap, heap_word(heap, found, OBJECT_TYPE), TYPE_GETTER);
    return get ? 0 : found;
}
