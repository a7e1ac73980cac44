/* Walks the key-value pairs at the start of a GGUF file. */
#include "common/model/gguf.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"

enum {
    TYPE_STRING = 8,
    TYPE_ARRAY = 9,
    MAX_PAIRS = 256,
    MAX_ITEMS = 1 << 22,
};

/* By type. 6 and 12 are floats. */
static const uint8_t widths[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

static bool read_number(FILE *file, size_t width, uint64_t *value)
{
    *value = 0;
    return fread(value, width, 1, file) == 1;
}

/* A seek for each of a vocabulary's words would be a system call. */
static bool skip(FILE *file, uint64_t size)
{
    char unused[256];
    if (size <= sizeof unused)
        return fread(unused, 1, size, file) == size;
    return size < INT32_MAX && !fseek(file, (long)size, SEEK_CUR);
}

static bool skip_values(FILE *file, uint64_t type, uint64_t count)
{
    if (type >= COUNT(widths) || type == TYPE_ARRAY || count > MAX_ITEMS)
        return false;
    if (type != TYPE_STRING)
        return skip(file, count * widths[type]);
    uint64_t size;
    while (count && read_number(file, 8, &size) && skip(file, size))
        count--;
    return !count;
}

/* An array's number is its length. Returns false where the walk cannot go on. */
static bool read_pair(FILE *file, model_fact_sink *sink, void *argument)
{
    char key[128] = "", fact[160];
    uint64_t size, type, value;
    if (!read_number(file, 8, &size) || size >= sizeof key || fread(key, 1, size, file) != size ||
        !read_number(file, 4, &type) || type >= COUNT(widths))
        return false;
    if (type == TYPE_STRING || type == 6 || type == 12)
        return skip_values(file, type, 1);
    if (type == TYPE_ARRAY ? !read_number(file, 4, &type) || !read_number(file, 8, &value) ||
                                 !skip_values(file, type, value)
                           : !read_number(file, widths[type], &value))
        return false;
    snprintf(fact, sizeof fact, "%s=%" PRIu64, key, value);
    sink(argument, "gguf", fact);
    return true;
}

bool gguf_read(const char *path, model_fact_sink *sink, void *argument)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char magic[4];
    uint64_t version, tensors, pairs;
    bool is_gguf = fread(magic, sizeof magic, 1, file) == 1 && !memcmp(magic, "GGUF", 4) &&
                   read_number(file, 4, &version) && version >= 2 &&
                   read_number(file, 8, &tensors) && read_number(file, 8, &pairs);
    for (uint64_t i = 0; is_gguf && i < pairs && i < MAX_PAIRS && read_pair(file, sink, argument);)
        i++;
    fclose(file);
    return is_gguf;
}
