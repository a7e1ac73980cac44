/* Small text jobs that the tracer and the analyzer share. None depends on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A size as people read it. Returned by value, so that BYTES() can sit in an argument list. */
struct short_text {
    char text[32];
};
struct short_text text_bytes(uint64_t bytes);
#define BYTES(bytes) (text_bytes(bytes).text)

/* Likewise, but in a smaller unit where two different sizes would otherwise read the same. */
struct short_text text_bytes_beside(uint64_t bytes, uint64_t other_bytes);
#define BYTES_BESIDE(bytes, other) (text_bytes_beside(bytes, other).text)

/* Returns a copy, to be freed, that is valid UTF-8 and safe in a terminal: a control character, a
 * change of writing direction or a stray byte becomes '?'. Returns NULL without memory. */
char *text_clean(const char *text, size_t size);

/* Whether `text` matches any of the '|'-separated patterns, where '*' stands for any run. */
bool text_matches(const char *patterns, const char *text);

/* Whether `before` stands just before `at`, within `text`. */
bool text_follows(const char *text, const char *at, const char *before);

/* Writes `size` bytes of `text` to `out`, with ASCII's capitals in lower case. Returns `out`. */
char *text_lower(char *out, const char *text, size_t size);

/* The part of a path after its last slash. */
const char *text_base_name(const char *path);

/* The end of a path, without the folders above a Python environment. Those are often named after an
 * engine, whatever runs there. */
const char *text_within_environment(const char *path);

/* Returns `text`, to be freed, quoted for a shell if it needs that. NULL without memory. */
char *text_shell_quote(const char *text);

/* Undoes that, in place, for the first word of *line, and moves on. Returns NULL after the last. */
char *text_next_word(char **line);

/* Returns the contents of a file, terminated and to be freed, or NULL with errno set. Reads at most
 * `limit` bytes, so a *size of `limit` may mean that there is more. */
char *text_read_file(const char *path, size_t limit, size_t *size);
