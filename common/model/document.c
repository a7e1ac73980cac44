/* Gets a file's bytes to its parser. */
#include "common/model/document.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "common/model/yaml_tree.h"

/* jansson recurses, up to 2048 levels, and the thread may be the program's own. So it is fed a few
 * bytes at a time, and no more once its calls have gone this deep. */
enum {
    MAX_STACK_BYTES = 6 << 10,
    FEED_BYTES = 16
};

struct feed {
    const char *text;
    size_t left;
    uintptr_t stack_start;
    bool is_too_deep;
};

static size_t feed_parser(void *buffer, size_t capacity, void *argument)
{
    struct feed *feed = argument;
    feed->is_too_deep |=
        feed->stack_start - (uintptr_t)__builtin_frame_address(0) > MAX_STACK_BYTES;
    size_t size = feed->left < FEED_BYTES ? feed->left : FEED_BYTES;
    if (feed->is_too_deep || size > capacity)
        return (size_t)-1;
    memcpy(buffer, feed->text, size);
    feed->text += size;
    feed->left -= size;
    return size;
}

static json_t *parse(const char *text, size_t size, size_t flags, struct document_trouble *trouble)
{
    json_error_t error;
    struct feed feed = {text, size, (uintptr_t)__builtin_frame_address(0), false};
    json_t *root = json_load_callback(feed_parser, &feed, flags, &error);
    *trouble = (struct document_trouble){0};
    if (!root)
        snprintf(trouble->text, sizeof trouble->text, "it is %s, at line %d",
                 feed.is_too_deep ? "nested too deeply" : "not valid JSON",
                 error.line > 0 ? error.line : 1);
    return root;
}

json_t *document_parse_strict_json(const char *text, size_t size, size_t flags)
{
    struct document_trouble unused;
    return parse(text, size, flags, &unused);
}

/* Python writes two words that JSON lacks, and whole numbers of any length. No string that is kept
 * has those words in it. */
json_t *document_parse_json(char *text, size_t size, struct document_trouble *trouble)
{
    static const char *const words[] = {"Infinity", "NaN"};
    for (size_t i = 0; i < COUNT(words); i++)
        for (char *at = text; (at = strstr(at, words[i]));)
            *(char *)memset(at, ' ', strlen(words[i])) = '0';
    size_t mark = strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    return parse(text + mark, size - mark, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, trouble);
}

/* Even to open a pipe would wake its writer. */
static char *read_file(const char *path, size_t max_bytes, size_t *size,
                       struct document_trouble *trouble)
{
    struct stat status;
    const char *reason = NULL;
    char *text = NULL, buffer[64];
    bool exists = !stat(path, &status);
    *trouble = (struct document_trouble){.is_absent = !exists && errno == ENOENT};
    if (exists && !S_ISREG(status.st_mode))
        reason = "it is not a regular file";
    else if (exists && (uint64_t)status.st_size > max_bytes)
        snprintf(trouble->text, sizeof trouble->text, "it is over %s", BYTES(max_bytes));
    else if (!exists || !(text = text_read_file(path, (size_t)status.st_size, size)))
        reason = strerror_r(errno, buffer, sizeof buffer);
    if (reason)
        snprintf(trouble->text, sizeof trouble->text, "%s", reason);
    return text;
}

json_t *document_read_json(const char *path, size_t max_bytes, struct document_trouble *trouble)
{
    size_t size;
    char *text = read_file(path, max_bytes, &size, trouble);
    json_t *root = text ? document_parse_json(text, size, trouble) : NULL;
    free(text);
    return root;
}

json_t *document_read_yaml(const char *path, size_t max_bytes, struct document_trouble *trouble)
{
    size_t size;
    char *text = read_file(path, max_bytes, &size, trouble);
    json_t *root = text ? yaml_tree_parse(text, size, trouble->text, sizeof trouble->text) : NULL;
    free(text);
    return root;
}
