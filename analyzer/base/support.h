/* What every part of the analyzer needs: memory, lists, and errors that end the command. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum exit_status {
    EXIT_REPORTED,
    EXIT_UNREADABLE,
    EXIT_WRONG_CALL
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* Prints one line, made safe for a terminal, on stderr. */
PRINTF_LIKE(1) void warn(const char *format, ...);
PRINTF_LIKE(2) _Noreturn void die(enum exit_status status, const char *format, ...);

/* Returns `memory`, or ends the command if it is NULL. */
__attribute__((returns_nonnull)) void *need(void *memory);

/* The command is short-lived: what these return stays valid, and is not freed, until it ends. */
__attribute__((returns_nonnull)) void *keep(void *memory);
__attribute__((returns_nonnull)) void *keep_zeroed(size_t count, size_t size);
PRINTF_LIKE(1) const char *format(const char *format, ...);
const char *keep_clean(const char *text, size_t size);

/* For a caller that goes round and round: frees all that was kept since a mark, or for NULL, all.
 */
const void *keep_mark(void);
void keep_no_more(const void *mark);

/* At most `limit` bytes of clean text, with "..." in place of its end, or of its middle. */
const char *clip(const char *text, size_t limit);
const char *clip_middle(const char *text, size_t limit);

static inline bool is_within_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }

/* Adds a zeroed item and returns its address, which the next addition may change. */
#define LIST_ADD(list)                                                                        \
    ((list).items = list_grow((list).items, (list).count, sizeof(__typeof__(*(list).items))), \
     &(list).items[(list).count++])
__attribute__((returns_nonnull)) void *list_grow(void *items, size_t count, size_t size);

#define FOR_EACH(item, list) \
    for (__auto_type item = (list).items; item && item < (list).items + (list).count; item++)

/* `compare` takes pointers to two items. */
#define LIST_SORT(list, compare)                                                                  \
    ((list).count ? qsort((list).items, (list).count, sizeof(__typeof__(*(list).items)), compare) \
                  : (void)0)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef LIST(const char *) text_list;

#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

static inline void keep_larger(uint64_t *kept, uint64_t other)
{
    if (other > *kept)
        *kept = other;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A difference that stops at 0. */
static inline uint64_t less_by(uint64_t value, uint64_t cut)
{
    return value > cut ? value - cut : 0;
}
