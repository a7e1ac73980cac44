/* Gives each distinct string, frame and stack a small id, and writes its definition to the journal
 * before the id can be used. Safe from any thread. Each returns 0 once the tables are full. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vlmtrace_format.h"

enum {
    INTERN_MAX_ID = 1 << 18
};

struct frame_key {
    uint64_t kind, function, file, line, class_name, offset;
};

/* The empty string is 0. */
uint32_t intern_string(const char *text);
uint32_t intern_frame(const struct frame_key *frame);
uint32_t intern_stack(uint32_t caller, uint32_t frame);

/* Remembers the frame at a code address, which is costly to work out. */
uint32_t intern_recall_address(uint64_t key);
void intern_remember_address(uint64_t key, uint32_t frame);
