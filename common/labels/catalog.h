/* The strings, frames and stacks that one trace defines, and the label of each stack.
 * Belongs to one thread at a time. An id that was never defined reads as empty. */
#pragma once

#include "common/format/record.h"
#include "common/labels/rules.h"

struct frame {
    uint32_t kind, function, file, class_name, line;
    uint64_t offset; /* of a native frame, in its file */
    struct verdict verdict;
    bool is_allocators; /* it is of the library that has PyTorch's caching allocator */
};

struct stack {
    uint32_t caller; /* a stack, always with a smaller id */
    uint32_t frame;
    uint16_t depth;
    uint8_t allocator_depth; /* of the innermost such frame, from 1; or 0 if none is near */
    struct label label;      /* from the verdict */
    struct verdict verdict;
};

struct catalog {
    const struct rules *rules; /* borrowed */
    char **strings;            /* cleaned; C++ function names are demangled */
    struct frame *frames;
    struct stack *stacks;
    size_t string_count, frame_count, stack_count;
    uint64_t labels_sum; /* differs under rules that label any stack otherwise */
};

enum catalog_result {
    CATALOG_OK,
    CATALOG_INVALID,
    CATALOG_NO_MEMORY
};

/* Takes in a string, frame or stack record. */
enum catalog_result catalog_define(struct catalog *catalog, const struct record *record);
void catalog_clear(struct catalog *catalog);

const char *catalog_string(const struct catalog *catalog, uint64_t id);
const struct frame *catalog_frame(const struct catalog *catalog, uint64_t id);
const struct stack *catalog_stack(const struct catalog *catalog, uint64_t id);

static inline struct label catalog_label(const struct catalog *catalog, uint64_t stack)
{
    return stack < catalog->stack_count ? catalog->stacks[stack].label : (struct label){0};
}
