/* Memory and text that last as long as the command. A lack of memory ends the command. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "analyzer/base/error.h"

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
