/* Walks the key-value pairs at the start of a GGUF file, and then its list of tensors. */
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
    MAX_RANK = 8,
    MAX_TENSOR_TYPES = 256,
    MAX_PADDING_BYTES = 1 << 16,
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

static bool read_start(FILE *file, uint64_t *tensors, uint64_t *pairs)
{
    char magic[4];
    uint64_t version;
    return fread(magic, sizeof magic, 1, file) == 1 && !memcmp(magic, "GGUF", 4) &&
           read_number(file, 4, &version) && version >= 2 && read_number(file, 8, tensors) &&
           read_number(file, 8, pairs);
}

bool gguf_read(const char *path, model_fact_sink *sink, void *argument)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    uint64_t tensors, pairs;
    bool is_gguf = read_start(file, &tensors, &pairs);
    for (uint64_t i = 0; is_gguf && i < pairs && i < MAX_PAIRS && read_pair(file, sink, argument);)
        i++;
    fclose(file);
    return is_gguf;
}

struct tensor_info {
    double elements;
    uint64_t type, offset;
};

static bool read_tensor(FILE *file, struct tensor_info *tensor)
{
    uint64_t rank, size;
    if (!skip_values(file, TYPE_STRING, 1) || !read_number(file, 4, &rank) || rank > MAX_RANK)
        return false;
    for (tensor->elements = 1; rank-- && read_number(file, 8, &size);)
        tensor->elements *= (double)size;
    return read_number(file, 4, &tensor->type) && read_number(file, 8, &tensor->offset) &&
           tensor->type < MAX_TENSOR_TYPES && tensor->elements > 0 && tensor->elements < 1e12;
}

static void ignore(void *argument, const char *key, const char *value)
{
    (void)argument, (void)key, (void)value;
}

/* The last tensor takes as much for each element as another of its type, or else as a float. */
bool gguf_measure(const char *path, struct gguf_extent *extent)
{
    FILE *file = fopen(path, "re");
    uint64_t tensors = 0, pairs = 0;
    bool is_read = file && read_start(file, &tensors, &pairs) && tensors;
    while (is_read && pairs--)
        is_read = read_pair(file, ignore, NULL);
    double element_bytes[MAX_TENSOR_TYPES] = {0};
    struct tensor_info last = {0}, next;
    for (; is_read && tensors-- && (is_read = read_tensor(file, &next)); last = next)
        if (next.offset > last.offset && last.elements > 0)
            element_bytes[last.type] = (double)(next.offset - last.offset) / last.elements;
    if (is_read) {
        double width = element_bytes[last.type] > 0 ? element_bytes[last.type] : 4;
        double bytes = last.elements * (width < 8 ? width : 8);
        extent->header_bytes = (uint64_t)ftell(file);
        extent->least_bytes = extent->header_bytes + last.offset + 1;
        extent->enough_bytes = extent->least_bytes + (uint64_t)bytes + MAX_PADDING_BYTES;
    }
    if (file)
        fclose(file);
    return is_read;
}
