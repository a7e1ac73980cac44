/* Arguments are read in place. All else is read through /proc, where a stale pointer does no harm.
 */
#include "interpose/stacks/python/variables.h"

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

#include "common/base/text.h"

enum {
    MAX_GLOBALS = 2048,
    MAX_FRAMES = 256,
    MAX_BASES = 8,
    MAX_SHARED_KEYS = 30,
    TYPE_DICTIONARY_OFFSET = 288,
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
    if (index >= FIELD(int, code, in->layout.code_argument_count))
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
    int memory;
    const char *base;
    char *class_name;
};

static uintptr_t word_at(const struct search *search, uintptr_t object, size_t offset)
{
    uintptr_t word;
    return object && pread(search->memory, &word, sizeof word, (off_t)(object + offset)) == 8 ? word
                                                                                              : 0;
}

static void read_name(const struct search *search, uintptr_t type, char name[VARIABLES_NAME_SIZE])
{
    ssize_t size = pread(search->memory, name, VARIABLES_NAME_SIZE - 1,
                         (off_t)word_at(search, type, TYPE_NAME));
    name[size > 0 ? size : 0] = '\0';
}

static bool is_instance(const struct search *search, uintptr_t object)
{
    uintptr_t own = word_at(search, object, OBJECT_TYPE), type = own;
    for (int depth = 0; depth < MAX_BASES && word_at(search, type, TYPE_FLAGS) & TYPE_IS_ON_HEAP;
         depth++, type = word_at(search, type, TYPE_BASE)) {
        read_name(search, type, search->class_name);
        if (!strcmp(search->class_name, search->base)) {
            read_name(search, own, search->class_name);
            return true;
        }
    }
    return false;
}

/* A module's dictionary keeps its values beside its keys, after a table of indices. */
static bool is_in_dictionary(const struct search *search, uintptr_t dictionary)
{
    uintptr_t keys = word_at(search, dictionary, DICTIONARY_KEYS), shape = word_at(search, keys, 8);
    bool is_old = search->in->layout.minor < 11;
    uint64_t count = word_at(search, keys, is_old ? 32 : 24);
    uint64_t entry_bytes = is_old || !(shape >> 16 & 0xff) ? 24 : 16;
    uintptr_t entries = is_old ? keys + 40 + shape * (shape > 0x7f + 1 ? 2 : 1)
                               : keys + 32 + ((uint64_t)1 << (shape >> 8 & 31));
    for (uint64_t i = 1; i <= count && i <= MAX_GLOBALS; i++)
        if (is_instance(search, word_at(search, entries, i * entry_bytes - 8)))
            return true;
    return false;
}

static bool is_among(const struct search *search, uintptr_t values)
{
    for (size_t i = 0; values && i <= MAX_SHARED_KEYS; i++)
        if (is_instance(search, word_at(search, values, 8 * i)))
            return true;
    return false;
}

/* An object keeps its attributes in a dictionary, or as bare values: before 3.13 behind a pointer,
 * and from then on in the object itself. A word beyond their end can only be some other object. */
static bool is_attribute(const struct search *search, uintptr_t object)
{
    int minor = search->in->layout.minor;
    uintptr_t type = word_at(search, object, OBJECT_TYPE);
    uintptr_t dictionary =
        minor < 11 ? word_at(search, object, word_at(search, type, TYPE_DICTIONARY_OFFSET))
                   : word_at(search, object - 24, 0);
    uintptr_t values = minor == 11 ? word_at(search, object - 32, 0) : minor > 12 ? object + 24 : 0;
    if (minor == 12 && dictionary & 1)
        return is_among(search, dictionary + 1);
    uintptr_t split_values = word_at(search, dictionary, DICTIONARY_KEYS + 8);
    return is_among(search, split_values ? split_values : values) ||
           (dictionary && !split_values && is_in_dictionary(search, dictionary));
}

static bool is_in_frame(const struct search *search, const void *frame)
{
    const struct interpreter *in = search->in;
    const void *code = code_of(in, frame), *names = POINTER(code, in->layout.code_local_names);
    for (int64_t i = 0; i < FIELD(int64_t, names, OBJECT_SIZE); i++)
        if (is_instance(search, (uintptr_t)local_of(in, frame, i)))
            return true;
    /* A module's own frames are many, and it holds only its parts. */
    const char *name = ascii_of(in, POINTER(code, in->layout.code_name)), *class_name;
    const void *owner =
        text_matches("forward|*call_impl", name) ? NULL : variables_owner(in, frame, &class_name);
    if (owner && is_attribute(search, (uintptr_t)owner))
        return true;
    return !strcmp(name, "<module>") &&
           is_in_dictionary(search, FIELD(uintptr_t, frame, in->layout.frame_globals));
}

bool variables_find_instance(const struct interpreter *in, const void *frame, const char *base,
                             char class_name[VARIABLES_NAME_SIZE])
{
    struct search search = {in, open("/proc/self/mem", O_RDONLY | O_CLOEXEC), base, class_name};
    bool is_found = false;
    for (int depth = 0; search.memory >= 0 && frame && !is_found && depth < MAX_FRAMES; depth++) {
        is_found = is_visible(in, frame) && is_in_frame(&search, frame);
        frame = POINTER(frame, in->layout.frame_previous);
    }
    if (search.memory >= 0)
        close(search.memory);
    return is_found;
}
