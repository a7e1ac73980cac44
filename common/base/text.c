/* Small text jobs that the tracer and the analyzer share. */
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};

struct short_text text_bytes(uint64_t bytes)
{
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1023.5; unit++)
        value /= 1024;

    /* Digits are printed as integers: the traced program's locale may have a decimal comma. */
    struct short_text out;
    unsigned tenths = (unsigned)(value * 10 + 0.5), whole = (unsigned)(value + 0.5);
    if (unit >= 3 || (value < 100 && tenths % 10))
        snprintf(out.text, sizeof out.text, "%u.%u %s", tenths / 10, tenths % 10, units[unit]);
    else
        snprintf(out.text, sizeof out.text, "%u %s", whole, units[unit]);
    return out;
}

struct short_text text_bytes_beside(uint64_t bytes, uint64_t other_bytes)
{
    struct short_text out = text_bytes(bytes);
    if (bytes == other_bytes || strcmp(out.text, BYTES(other_bytes)) != 0)
        return out;
    int shift = 20;
    while (shift && (bytes >> shift == other_bytes >> shift || bytes >> shift < 100 ||
                     other_bytes >> shift < 100))
        shift -= 10;
    snprintf(out.text, sizeof out.text, "%" PRIu64 " %s", bytes >> shift, units[shift / 10]);
    return out;
}

/* Returns the length of the printable character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (text[0] < 0x80)
        return text[0] >= 0x20 && text[0] != 0x7f;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc2 || text[0] > 0xf4 || length > size)
        return 0;

    uint32_t code = text[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool is_valid = code >= smallest[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11;
    bool moves_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return is_valid && !moves_text ? length : 0;
}

char *text_clean(const char *text, size_t size)
{
    char *clean = malloc(size + 1);
    if (!clean)
        return NULL;
    for (size_t i = 0; i < size;) {
        size_t length = printable_length((const unsigned char *)text + i, size - i);
        memcpy(clean + i, length ? text + i : "?", length ? length : 1);
        i += length ? length : 1;
    }
    clean[size] = '\0';
    return clean;
}

/* fnmatch would do, but it follows the locale, and C++ names are full of its brackets. */
static bool matches_one(const char *pattern, const char *end, const char *text)
{
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            retry = text;
            if (pattern == end)
                return true;
        } else if (pattern < end && *pattern == *text) {
            pattern++;
            text++;
        } else if (after_star && (retry = strchr(retry + 1, *after_star))) {
            pattern = after_star;
            text = retry;
        } else {
            return false;
        }
    }
    while (pattern < end && *pattern == '*')
        pattern++;
    return pattern == end;
}

bool text_matches(const char *patterns, const char *text)
{
    for (;;) {
        const char *end = strchrnul(patterns, '|');
        if (matches_one(patterns, end, text))
            return true;
        if (!*end)
            return false;
        patterns = end + 1;
    }
}

bool text_follows(const char *text, const char *at, const char *before)
{
    size_t length = strlen(before);
    return (size_t)(at - text) >= length && !memcmp(at - length, before, length);
}

char *text_lower(char *out, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    return out;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *text_within_environment(const char *path)
{
    static const char *const starts[] = {"/site-packages/", "/dist-packages/", "/python3"};
    const char *end = path;
    for (size_t i = 0; i < COUNT(starts) && end == path; i++)
        for (const char *next; *end && (next = strstr(end + 1, starts[i]));)
            end = next;
    return end;
}

char *text_shell_quote(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=.,:/@%";
    if (*text && !text[strspn(text, plain)])
        return strdup(text);

    char *quoted = malloc(4 * strlen(text) + 3), *next = quoted;
    if (!quoted)
        return NULL;
    *next++ = '\'';
    for (; *text; text++) {
        if (*text == '\'')
            next = stpcpy(next, "'\\'");
        *next++ = *text;
    }
    memcpy(next, "'", 2);
    return quoted;
}

char *text_read_file(const char *path, size_t limit, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    char *text = malloc(limit + 1);
    for (*size = 0; text && *size < limit;) {
        ssize_t got = read(fd, text + *size, limit - *size);
        if (got == 0)
            break;
        if (got > 0) {
            *size += (size_t)got;
        } else if (errno != EINTR) {
            free(text);
            text = NULL;
        }
    }
    int error = errno;
    close(fd);
    errno = error;
    if (text)
        text[*size] = '\0';
    return text;
}

char *text_next_word(char **line)
{
    char *word = *line + strspn(*line, " "), *in = word, *out = word;
    if (!*word)
        return NULL;
    for (bool is_quoted = false; *in && (is_quoted || *in != ' '); in++) {
        if (*in == '\'')
            is_quoted = !is_quoted;
        else
            *out++ = *(in += !is_quoted && *in == '\\' && in[1]);
    }
    *line = in + (*in != '\0');
    *out = '\0';
    return word;
}
