/* Where each release of CPython keeps what the tracer reads, on 64-bit builds that have the GIL.
 * Offsets are bytes. tests/python checks each row against a real interpreter. */
#pragma once

#include <stdint.h>

struct python_layout {
    uint16_t minor;
    /* PyThreadState: the current frame, or in 3.11 and 3.12 a _PyCFrame that holds it. */
    uint16_t state_frame;
    int16_t cframe_frame;
    /* The frame. Before 3.11 it is an object, has no owner, and its instruction is an index. */
    uint16_t frame_previous, frame_code, frame_instruction, frame_locals, frame_owner;
    /* PyCodeObject. `code_size` is its type's tp_basicsize; since 3.11, the bytecode's offset. */
    uint16_t code_argument_count, code_first_line, code_file, code_name, code_local_names,
        code_first_traceable, code_size;
    uint16_t tuple_items, ascii_data, compact_data;
    uint16_t frame_globals;
    uint16_t type_shared_keys, exception_traceback;
};

/* clang-format off */
static const struct python_layout python_layouts[] = {
    /*   state    frame                      code                             tuple, str  globals, rest */
    { 9, 24, -1,  24, 32, 104, 360,  0,  16, 40, 104, 112, 72,   0, 176,  24, 48, 72,  48,    0, 32},
    {10, 24, -1,  24, 32,  96, 352,  0,  16, 40, 104, 112, 72,   0, 176,  24, 48, 72,  48,    0, 32},
    {11, 56,  8,  48, 32,  56,  72, 69,  56, 72, 112, 120, 96, 168, 184,  24, 48, 72,   8,  872, 40},
    {12, 56,  0,   8,  0,  56,  72, 70,  52, 68, 112, 120, 96, 176, 192,  24, 40, 56,  24,  880, 40},
    {13, 72, -1,   8,  0,  56,  72, 70,  52, 68, 112, 120, 96, 184, 200,  24, 40, 56,  24,  880, 40},
    {14, 72, -1,   8,  0,  56,  80, 74,  52, 68, 112, 120, 96, 192, 208,  32, 40, 56,  24,  880, 40},
    {15, 72, -1,   8,  0,  56,  80, 74,  52, 68, 112, 120, 96, 192, 208,  32, 40, 56,  24,  888, 40},
};
/* clang-format on */

/* The same in all of them. */
enum {
    OBJECT_REFERENCES = 0,
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16, /* the length of a tuple or a string */
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_DESTRUCTOR = 48,
    TYPE_STR = 136,
    TYPE_FLAGS = 168,
    TYPE_SLOTS = 240, /* an array of PyMemberDef */
    TYPE_BASE = 256,
    TYPE_DICTIONARY = 264,
    TYPE_GETTER = 272, /* of a descriptor, such as a property */
    TYPE_DICTIONARY_OFFSET = 288,
    TYPE_BASES = 344, /* all of them, in the order of resolution */
    TYPE_VERSION_TAG = 384,
    CELL_VALUE = 16,
    FLOAT_VALUE = 16,
    INTEGER_DIGITS = 24, /* of 30 bits each */
    LIST_ITEMS = 24,
    TRACEBACK_NEXT = 16,
    TRACEBACK_FRAME = 24,
    TRACEBACK_INSTRUCTION = 32,
    DICTIONARY_KEYS = 32,
    DICTIONARY_VALUES = 40,
    COUNT_TO_KEYWORD_COUNT = 8, /* from a code object's count of positional arguments */
    STRING_HASH = 24,
    STRING_STATE = 32,
    STRING_KIND_SHIFT = 2,
    STRING_IS_COMPACT = 0x20,
    STRING_IS_ASCII = 0x40,
    /* Before 3.11. */
    OLD_CODE_LOCAL_COUNT = 28,
    OLD_CODE_FREE_NAMES = 80,
    OLD_CODE_CELL_NAMES = 88,
    OLD_CODE_CELL_TO_ARGUMENT = 96,
    /* Since 3.11. */
    OWNER_GENERATOR = 1,
    OWNER_FIRST_INTERNAL = 3,
    FRAME_OBJECT_DATA = 24,
    VALUES_HEAD_BYTES = 8,  /* since 3.13 */
    REFERENCE_TAG_BITS = 3, /* of a _PyStackRef, since 3.14 */
};

/* Of a type's flags. */
#define TYPE_HAS_INLINE_VALUES (1U << 2)
#define TYPE_HAS_MANAGED_DICTIONARY (1U << 4)
#define TYPE_IS_ON_HEAP (1U << 9)
#define TYPE_IS_INTEGER (1U << 24)
#define TYPE_IS_LIST (1U << 25)
#define TYPE_IS_TUPLE (1U << 26)
#define TYPE_IS_STRING (1U << 28)
#define TYPE_IS_DICTIONARY (1U << 29)
#define TYPE_IS_METACLASS (1U << 31)
