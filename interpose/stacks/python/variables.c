/* Arguments are read in place. All else is read through /proc, where a stale pointer does no harm.
 */
#include "interpose/stacks/python/variables.h"

#include <stdbool.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "interpose/base/own_memory.h"

enum {
    MAX_READS = 16384, /* in one search, which holds up the allocator */
    MAX_VALUES = 2048, /* of one dictionary */
    MAX_FRAMES = 256,
    MAX_BASES = 16,
    OTHER_TYPES = 32,
};

static const char *ascii_of(const struct interpreter *in, const void *string)
{
    const unsigned plain = STRING_IS_COMPACT | STRING_IS_ASCII;
    return (FIELD(unsigned, string, STRING_STATE) & plain) == plain ? characters_of(in, string)
                                                                    : "";
}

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
    int memory, reads_left;
    const char *base;
    char *class_name;
    uintptr_t other_types[OTHER_TYPES]; /* that were looked at */
    const void *last_owner, *last_globals;
};

static size_t read_memory(struct search *search, uintptr_t address, void *out, size_t size)
{
    if (!search->reads_left)
        return 0;
    search->reads_left--;
    ssize_t count = pread(search->memory, out, size, (off_t)address);
    return count > 0 ? (size_t)count : 0;
}

static uintptr_t word_at(struct search *search, uintptr_t object, size_t offset)
{
    uintptr_t word;
    return object && read_memory(search, object + offset, &word, sizeof word) == sizeof word ? word
                                                                                             : 0;
}

static const char *read_name(struct search *search, uintptr_t type)
{
    char *name = search->class_name;
    name[read_memory(search, word_at(search, type, TYPE_NAME), name, VARIABLES_NAME_SIZE - 1)] =
        '\0';
    return name;
}

static bool is_subclass(struct search *search, uintptr_t type)
{
    uintptr_t *slot = &search->other_types[hash_mix(0, type) % OTHER_TYPES];
    if (!type || *slot == type)
        return false;
    *slot = type;
    uintptr_t order =
        word_at(search, type, TYPE_FLAGS) & TYPE_IS_ON_HEAP ? word_at(search, type, TYPE_BASES) : 0;
    uint64_t count = word_at(search, order, OBJECT_SIZE);
    for (uint64_t i = 0; i + 1 < count && i < MAX_BASES; i++) { /* the last is `object` */
        uintptr_t base = word_at(search, order, search->in->layout.tuple_items + 8 * i);
        if (!strcmp(read_name(search, base), search->base)) {
            read_name(search, type);
            return true;
        }
    }
    return false;
}

/* A freed object keeps its type, but has no references. */
static bool is_instance(struct search *search, uintptr_t object)
{
    uintptr_t type = word_at(search, object, OBJECT_TYPE);
    if (type == (uintptr_t)search->in->cell_type) {
        object = word_at(search, object, CELL_VALUE);
        type = word_at(search, object, OBJECT_TYPE);
    }
    if (!is_subclass(search, type))
        return false;
    memset(search->other_types, 0, sizeof search->other_types);
    return (uint32_t)word_at(search, object, OBJECT_REFERENCES) != 0;
}

static bool is_among(struct search *search, uintptr_t first, uint64_t count, size_t stride)
{
    for (uint64_t i = 0; first && i < count && i < MAX_VALUES; i++)
        if (is_instance(search, word_at(search, first, i * stride)))
            return true;
    return false;
}

/* Values are beside their keys, after a table of indices; or apart, if the keys are shared. */
static bool is_in_dictionary(struct search *search, uintptr_t dictionary)
{
    int minor = search->in->layout.minor;
    uintptr_t keys = word_at(search, dictionary, DICTIONARY_KEYS), shape = word_at(search, keys, 8);
    uintptr_t apart = word_at(search, dictionary, DICTIONARY_VALUES);
    uint64_t count = word_at(search, keys, minor < 11 ? 32 : 24);
    if (apart)
        return is_among(search, apart + (minor < 13 ? 0 : VALUES_HEAD_BYTES), count, 8);
    size_t entry_bytes = minor < 11 || !(shape >> 16 & 0xff) ? 24 : 16;
    uintptr_t entries = minor < 11 ? keys + 40 +
                                         shape * (shape <= 0xff     ? 1
                                                  : shape <= 0xffff ? 2
                                                                    : 4)
                                   : keys + 32 + ((uint64_t)1 << (shape >> 8 & 31));
    return is_among(search, entries + entry_bytes - 8, count, entry_bytes);
}

/* An object keeps its attributes in a dictionary, or as bare values: before 3.13 behind a pointer,
 * and from then on in the object itself. A word beyond their end can only be some other object. */
static bool is_attribute(struct search *search, uintptr_t object)
{
    int minor = search->in->layout.minor;
    uintptr_t type = word_at(search, object, OBJECT_TYPE),
              flags = word_at(search, type, TYPE_FLAGS);
    if (minor < 11 || !(flags & TYPE_HAS_MANAGED_DICTIONARY)) {
        int64_t offset = (int64_t)word_at(search, type, TYPE_DICTIONARY_OFFSET);
        return offset > 0 && is_in_dictionary(search, word_at(search, object, (size_t)offset));
    }
    uintptr_t dictionary = word_at(search, object - 24, 0), values = 0;
    if (dictionary && !(dictionary & 1))
        return is_in_dictionary(search, dictionary);
    if (minor == 11)
        values = word_at(search, object - 32, 0);
    else if (minor == 12 && dictionary)
        values = dictionary + 1;
    else if (minor > 12 && flags & TYPE_HAS_INLINE_VALUES)
        values = object + word_at(search, type, TYPE_BASIC_SIZE) + VALUES_HEAD_BYTES;
    return is_among(search, values, MAX_SHARED_KEYS, 8);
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
        return is_attribute(search, (uintptr_t)owner);
    }
    if (strcmp(name, "<module>") != 0 || globals == search->last_globals)
        return false;
    search->last_globals = globals;
    return is_in_dictionary(search, (uintptr_t)globals);
}

bool variables_find_instance(const struct interpreter *in, const void *frame, const char *base,
                             char class_name[VARIABLES_NAME_SIZE])
{
    struct search search = {in, own_memory_open(), MAX_READS, base, .class_name = class_name};
    bool is_found = false;
    for (int depth = 0; search.memory >= 0 && frame && !is_found && depth < MAX_FRAMES; depth++) {
        is_found = is_visible(in, frame) && is_in_frame(&search, frame);
        frame = POINTER(frame, in->layout.frame_previous);
    }
    own_memory_close(search.memory);
    return is_found;
}
