/* Arguments are read in place, and all else through the heap's guarded reads. */
#include "interpose/stacks/python/variables.h"

#include <stdbool.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "interpose/stacks/python/heap.h"

enum {
    MAX_READS = 16384, /* in one search, which holds up the allocator */
    MAX_VALUES = 2048, /* of one dictionary */
    MAX_FRAMES = 256,
    MAX_BASES = 16,
    OTHER_TYPES = 32,
};

static const void *local_of(const struct interpreter *in, const void *frame, int64_t index)
{
    uintptr_t reference = FIELD(uintptr_t, frame, in->layout.frame_locals + 8 * index);
    return reference & 2 /* a tagged integer */ ? NULL : untagged((const void *)reference);
}

bool variables_argument(const struct interpreter *in, const void *frame, int index,
                        struct variable *argument)
{
    const void *code = code_of(in, frame), *names = POINTER(code, in->layout.code_local_names);
    const char *counts = (const char *)code + in->layout.code_argument_count;
    if (index >= FIELD(int, counts, 0) + FIELD(int, counts, COUNT_TO_KEYWORD_COUNT))
        return false;
    const void *object = local_of(in, frame, index);
    *argument =
        (struct variable){ascii_of(in, POINTER(names, in->layout.tuple_items + 8 * index)),
                          object && POINTER(object, OBJECT_TYPE) != in->cell_type ? object : NULL};
    return true;
}

const void *variables_owner(const struct interpreter *in, const void *frame,
                            const char **class_name)
{
    struct variable first;
    *class_name = NULL;
    const void *type = class_of(in, frame, code_of(in, frame));
    if (!variables_argument(in, frame, 0, &first))
        return NULL;
    const void *owner = local_of(in, frame, 0);
    if (!owner && in->layout.minor < 11)
        owner = old_cell_of_self(in, frame, code_of(in, frame));
    if (owner && POINTER(owner, OBJECT_TYPE) == in->cell_type)
        owner = POINTER(owner, CELL_VALUE);
    if (!type && owner && !strcmp(first.name, "cls") &&
        FIELD(uint64_t, POINTER(owner, OBJECT_TYPE), TYPE_FLAGS) & TYPE_IS_METACLASS)
        type = owner;
    *class_name = type ? POINTER(type, TYPE_NAME) : NULL;
    return type ? owner : NULL;
}

struct search {
    const struct interpreter *in;
    struct heap *heap;
    const char *base;
    char *class_name;
    uintptr_t found;
    uintptr_t other_types[OTHER_TYPES]; /* that were looked at */
    const void *last_owner, *last_globals;
};

static const char *read_name(struct search *search, uintptr_t type)
{
    return heap_c_string(search->heap, heap_word(search->heap, type, TYPE_NAME), search->class_name,
                         VARIABLES_NAME_SIZE);
}

static bool is_subclass(struct search *search, uintptr_t type)
{
    struct heap *heap = search->heap;
    uintptr_t *slot = &search->other_types[hash_mix(0, type) % OTHER_TYPES];
    if (!type || *slot == type || !(heap_word(heap, type, TYPE_FLAGS) & TYPE_IS_ON_HEAP))
        return false;
    *slot = type;
    struct members bases = heap_items(heap, heap_word(heap, type, TYPE_BASES));
    for (uint64_t i = 0; i + 1 < bases.count && i < MAX_BASES; i++) { /* the last is `object` */
        if (!strcmp(read_name(search, heap_value(heap, bases, i)), search->base)) {
            read_name(search, type);
            return true;
        }
    }
    return false;
}

/* A freed object keeps its type, but has no references. */
static bool is_instance(struct search *search, uintptr_t object)
{
    object = heap_unwrap(search->heap, object);
    if (!is_subclass(search, heap_word(search->heap, object, OBJECT_TYPE)))
        return false;
    memset(search->other_types, 0, sizeof search->other_types);
    search->found = (uint32_t)heap_word(search->heap, object, OBJECT_REFERENCES) ? object : 0;
    return search->found;
}

static bool is_among(struct search *search, struct members members)
{
    for (uint64_t i = 0; i < members.count && i < MAX_VALUES; i++)
        if (is_instance(search, heap_value(search->heap, members, i)))
            return true;
    return false;
}

/* With those that a closure shares. */
static int64_t local_count(const struct interpreter *in, const void *code)
{
    int64_t count = FIELD(int64_t, POINTER(code, in->layout.code_local_names), OBJECT_SIZE);
    if (in->layout.minor >= 11)
        return count;
    return FIELD(int, code, OLD_CODE_LOCAL_COUNT) +
           FIELD(int64_t, POINTER(code, OLD_CODE_CELL_NAMES), OBJECT_SIZE) +
           FIELD(int64_t, POINTER(code, OLD_CODE_FREE_NAMES), OBJECT_SIZE);
}

static bool is_in_frame(struct search *search, const void *frame)
{
    const struct interpreter *in = search->in;
    const void *code = code_of(in, frame), *globals = POINTER(frame, in->layout.frame_globals);
    for (int64_t i = local_count(in, code); i--;)
        if (is_instance(search, (uintptr_t)local_of(in, frame, i)))
            return true;
    /* A module's own frames are many, and it holds only its parts. */
    const char *name = ascii_of(in, POINTER(code, in->layout.code_name)), *class_name;
    const void *owner =
        text_matches("forward|*call_impl", name) ? NULL : variables_owner(in, frame, &class_name);
    if (owner && owner != search->last_owner) {
        search->last_owner = owner;
        return is_among(search, heap_attributes(search->heap, (uintptr_t)owner));
    }
    if (strcmp(name, "<module>") != 0 || globals == search->last_globals)
        return false;
    search->last_globals = globals;
    return is_among(search, heap_items(search->heap, (uintptr_t)globals));
}

uintptr_t variables_find_instance(const struct interpreter *in, const void *frame, const char *base,
                                  char class_name[VARIABLES_NAME_SIZE])
{
    struct search search = {in, heap_open(in, MAX_READS), base, .class_name = class_name};
    bool is_found = false;
    for (int depth = 0; search.heap && frame && !is_found && depth < MAX_FRAMES; depth++) {
        is_found = is_visible(in, frame) && is_in_frame(&search, frame);
        frame = POINTER(frame, in->layout.frame_previous);
    }
    heap_close(search.heap);
    return search.found;
}
