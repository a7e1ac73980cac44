/* Reads the fields of CPython's frames, code objects and strings.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "interpose/base/loader.h"
#include "interpose/stacks/python/layout.h"

struct interpreter {
    struct python_layout layout;
    struct span span;
    const void *code_type, *cell_type;
    /* None of these needs the GIL. */
    void *(*thread_state)(void);
    int (*is_initialized)(void);
    int (*address_to_line)(const void *code, int offset);
};

#define INLINE __attribute__((always_inline)) static inline
#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))
#define POINTER(object, offset) FIELD(const void *, object, offset)

INLINE const void *untagged(const void *reference)
{
    return (const void *)((uintptr_t)reference & ~(uintptr_t)REFERENCE_TAG_BITS);
}

INLINE const void *code_of(const struct interpreter *in, const void *frame)
{
    const void *code = POINTER(frame, in->layout.frame_code);
    return in->layout.minor < 14 ? code : untagged(code);
}

/* The offset in bytes of the instruction that the frame is running. */
INLINE int instruction_of(const struct interpreter *in, const void *frame, const void *code)
{
    const struct python_layout *layout = &in->layout;
    if (layout->minor < 11)
        return FIELD(int, frame, layout->frame_instruction) * (layout->minor == 10 ? 2 : 1);
    return (int)((uintptr_t)POINTER(frame, layout->frame_instruction) - (uintptr_t)code -
                 layout->code_size);
}

/* NULL for the interpreter's own frames. */
INLINE const void *running_code(const struct interpreter *in, const void *frame)
{
    if (in->layout.minor >= 12 &&
        FIELD(uint8_t, frame, in->layout.frame_owner) >= OWNER_FIRST_INTERNAL)
        return NULL;
    const void *code = code_of(in, frame);
    return in->layout.minor < 13 || (code && POINTER(code, OBJECT_TYPE) == in->code_type) ? code
                                                                                          : NULL;
}

/* Tracebacks leave those out, and frames that are still being set up. */
INLINE bool is_visible(const struct interpreter *in, const void *frame)
{
    const struct python_layout *layout = &in->layout;
    const void *code = running_code(in, frame);
    return code &&
           (layout->minor < 11 || FIELD(uint8_t, frame, layout->frame_owner) == OWNER_GENERATOR ||
            instruction_of(in, frame, code) >= 2 * FIELD(int, code, layout->code_first_traceable));
}

INLINE bool has_self(const struct interpreter *in, const void *code)
{
    const struct python_layout *layout = &in->layout;
    if (FIELD(int, code, layout->code_argument_count) < 1)
        return false;
    const void *name = POINTER(POINTER(code, layout->code_local_names), layout->tuple_items);
    return FIELD(int64_t, name, OBJECT_SIZE) == 4 &&
           !memcmp((const char *)name + layout->ascii_data, "self", 4);
}

/* Before 3.11, an argument that a closure uses moves to a cell after the locals. Returns its offset
 * in a frame, or 0. */
INLINE size_t old_slot_of_self(const struct interpreter *in, const void *code)
{
    const int64_t *arguments = POINTER(code, OLD_CODE_CELL_TO_ARGUMENT);
    int64_t count = FIELD(int64_t, POINTER(code, OLD_CODE_CELL_NAMES), OBJECT_SIZE);
    for (int64_t i = 0; arguments && i < count; i++)
        if (arguments[i] == 0)
            return in->layout.frame_locals +
                   8 * (size_t)(FIELD(int, code, OLD_CODE_LOCAL_COUNT) + i);
    return 0;
}

INLINE const void *old_cell_of_self(const struct interpreter *in, const void *frame,
                                    const void *code)
{
    size_t slot = old_slot_of_self(in, code);
    return slot ? POINTER(frame, slot) : NULL;
}

INLINE const void *class_of(const struct interpreter *in, const void *frame, const void *code)
{
    if (!has_self(in, code))
        return NULL;
    uintptr_t reference = FIELD(uintptr_t, frame, in->layout.frame_locals);
    const void *self = reference & 2 /* a tagged integer */ ? NULL : untagged((void *)reference);
    if (!self && in->layout.minor < 11)
        self = old_cell_of_self(in, frame, code);
    if (self && POINTER(self, OBJECT_TYPE) == in->cell_type)
        self = POINTER(self, CELL_VALUE);
    return self ? POINTER(self, OBJECT_TYPE) : NULL;
}

INLINE const char *characters_of(const struct interpreter *in, const void *string)
{
    unsigned state = FIELD(unsigned, string, STRING_STATE);
    if (!(state & STRING_IS_COMPACT)) /* an instance of a subclass of str */
        return POINTER(string, in->layout.compact_data);
    return (const char *)string +
           (state & STRING_IS_ASCII ? in->layout.ascii_data : in->layout.compact_data);
}

static inline char *put_utf8(char *out, uint32_t character)
{
    int extra = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (char)(extra ? 0xff80U >> extra | character >> 6 * extra : character);
    while (extra--)
        *out++ = (char)(0x80 | (character >> 6 * extra & 0x3f));
    return out;
}

/* "" for any other string. */
INLINE const char *ascii_of(const struct interpreter *in, const void *string)
{
    const unsigned plain = STRING_IS_COMPACT | STRING_IS_ASCII;
    return (FIELD(unsigned, string, STRING_STATE) & plain) == plain ? characters_of(in, string)
                                                                    : "";
}

INLINE const void *frame_of_traceback(const struct interpreter *in, const void *traceback)
{
    const void *object = POINTER(traceback, TRACEBACK_FRAME);
    return in->layout.minor < 11 ? object : POINTER(object, FRAME_OBJECT_DATA);
}
