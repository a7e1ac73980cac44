/* A chain of the blocks that were kept. */
#include "analyzer/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/amounts.h"
#include "common/base/text.h"

void *need(void *memory)
{
    if (!memory)
        die_for_lack_of_memory();
    return memory;
}

/* Holding on to each block tells a leak checker that it is no leak. */
static struct kept {
    void *memory;
    struct kept *next;
} *volatile all;

const void *keep_mark(void)
{
    return all;
}

void keep_no_more(const void *mark)
{
    for (struct kept *kept; (kept = all) != mark; free(kept)) {
        all = kept->next;
        free(kept->memory);
    }
}

void *keep(void *memory)
{
    struct kept *kept = need(malloc(sizeof *kept));
    *kept = (struct kept){need(memory), all};
    all = kept;
    return memory;
}

void *keep_zeroed(size_t count, size_t size)
{
    return keep(calloc(count ? count : 1, size));
}

const char *format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return keep(length < 0 ? NULL : text);
}

const char *keep_clean(const char *text, size_t size)
{
    return keep(text_clean(text, size));
}

static const char *clip_to(const char *text, size_t limit, size_t tail)
{
    size_t length = strlen(text), head = less_by(limit, tail + strlen("..."));
    if (length <= limit)
        return text;
    while (head && is_within_character(text[head]))
        head--;
    while (is_within_character(text[length - tail]))
        tail--;
    return format("%.*s...%s", (int)head, text, text + length - tail);
}

const char *clip(const char *text, size_t limit)
{
    return clip_to(text, limit, 0);
}

const char *clip_middle(const char *text, size_t limit)
{
    return clip_to(text, limit, limit / 2);
}
