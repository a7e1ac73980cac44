/* A small cache of blocks over /proc/self/mem, and the layouts of strings and containers. */
#include "interpose/stacks/python/heap.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "interpose/base/own_memory.h"

enum {
    BLOCK_BYTES = 256,
    BLOCK_COUNT = 256, /* so that malloc need not map memory for them */
};

struct heap {
    const struct interpreter *in;
    int memory, reads_left;
    bool has_failed;
    uintptr_t addresses[BLOCK_COUNT];
    char blocks[BLOCK_COUNT][BLOCK_BYTES];
};

struct heap *heap_open(const struct interpreter *in, int max_reads)
{
    int memory = own_memory_open();
    struct heap *heap = memory >= 0 ? malloc(sizeof *heap) : NULL;
    if (!heap) {
        own_memory_close(memory);
        return NULL;
    }
    heap->in = in;
    heap->memory = memory;
    heap->reads_left = max_reads;
    heap_refresh(heap);
    return heap;
}

void heap_close(struct heap *heap)
{
    if (heap)
        own_memory_close(heap->memory);
    free(heap);
}

const struct interpreter *heap_interpreter(const struct heap *heap)
{
    return heap->in;
}

void heap_refresh(struct heap *heap)
{
    memset(heap->addresses, 0, sizeof heap->addresses);
    heap->has_failed = false;
}

bool heap_has_failed(const struct heap *heap)
{
    return heap->has_failed;
}

static const char *block_at(struct heap *heap, uintptr_t address)
{
    size_t slot = (hash_mix(0, address) >> 32) % BLOCK_COUNT;
    if (address && heap->addresses[slot] == address)
        return heap->blocks[slot];
    heap->addresses[slot] = 0;
    if (heap->reads_left > 0 && (heap->reads_left--, true) &&
        pread(heap->memory, heap->blocks[slot], BLOCK_BYTES, (off_t)address) == BLOCK_BYTES) {
        heap->addresses[slot] = address;
        return heap->blocks[slot];
    }
    heap->has_failed = true;
    return NULL;
}

void heap_read(struct heap *heap, uintptr_t object, size_t offset, void *out, size_t size)
{
    memset(out, 0, size);
    for (size_t done = 0, part; object && done < size; done += part) {
        size_t within = (object + offset + done) % BLOCK_BYTES;
        const char *block = block_at(heap, object + offset + done - within);
        if (!block)
            return;
        part = size - done < BLOCK_BYTES - within ? size - done : BLOCK_BYTES - within;
        memcpy((char *)out + done, block + within, part);
    }
}

uintptr_t heap_word(struct heap *heap, uintptr_t object, size_t offset)
{
    uintptr_t word;
    heap_read(heap, object, offset, &word, sizeof word);
    return word;
}

const char *heap_c_string(struct heap *heap, uintptr_t address, char *out, size_t size)
{
    size_t length = 0;
    do
        heap_read(heap, length + 1 < size ? address : 0, length, out + length, 1);
    while (out[length++]);
    return out;
}

bool heap_string(struct heap *heap, uintptr_t string, char *out, size_t size)
{
    const struct python_layout *layout = &heap->in->layout;
    unsigned state = (unsigned)heap_word(heap, string, STRING_STATE);
    size_t width = state >> STRING_KIND_SHIFT & 7;
    uint64_t length = heap_word(heap, string, OBJECT_SIZE), done = 0;
    uintptr_t characters =
        !(state & STRING_IS_COMPACT)
            ? heap_word(heap, string, layout->compact_data)
            : string + (state & STRING_IS_ASCII ? layout->ascii_data : layout->compact_data);
    char *end = out;
    if (state & STRING_IS_ASCII) {
        done = length < size ? length : size - 1;
        heap_read(heap, characters, 0, out, done);
        end += done;
    }
    for (uint32_t character = 0; done < length && width <= 4 && end + 4 < out + size; done++) {
        heap_read(heap, characters, done * width, &character, width);
        end = put_utf8(end, character);
    }
    *end = '\0';
    return done == length && strlen(out) == (size_t)(end - out);
}

uint64_t heap_flags(struct heap *heap, uintptr_t object)
{
    return heap_word(heap, heap_word(heap, object, OBJECT_TYPE), TYPE_FLAGS);
}

uintptr_t heap_unwrap(struct heap *heap, uintptr_t object)
{
    bool is_cell = heap_word(heap, object, OBJECT_TYPE) == (uintptr_t)heap->in->cell_type;
    return is_cell ? heap_word(heap, object, CELL_VALUE) : object;
}

/* Entries follow a table of indices. Values are beside their keys, or `apart` if those are shared.
 */
static struct members members_by(struct heap *heap, uintptr_t keys, uintptr_t apart)
{
    bool is_old = heap->in->layout.minor < 11;
    uintptr_t shape = heap_word(heap, keys, 8);
    size_t entry_bytes = is_old || !(shape >> 16 & 0xff) ? 24 : 16;
    size_t index_bytes = shape <= 0xff ? 1 : shape <= 0xffff ? 2 : 4;
    uintptr_t entries =
        is_old ? keys + 40 + shape * index_bytes : keys + 32 + ((uint64_t)1 << (shape >> 8 & 31));
    return (struct members){entries + entry_bytes - 16, apart ? apart : entries + entry_bytes - 8,
                            heap_word(heap, keys, is_old ? 32 : 24), entry_bytes,
                            apart ? 8 : entry_bytes};
}

struct members heap_items(struct heap *heap, uintptr_t object)
{
    const struct python_layout *layout = &heap->in->layout;
    uint64_t flags = heap_flags(heap, object);
    if (flags & TYPE_IS_DICTIONARY) {
        uintptr_t apart = heap_word(heap, object, DICTIONARY_VALUES);
        return members_by(heap, heap_word(heap, object, DICTIONARY_KEYS),
                          apart && layout->minor >= 13 ? apart + VALUES_HEAD_BYTES : apart);
    }
    if (!(flags & (TYPE_IS_LIST | TYPE_IS_TUPLE)))
        return (struct members){0};
    return (struct members){.values = flags & TYPE_IS_LIST ? heap_word(heap, object, LIST_ITEMS)
                                                           : object + layout->tuple_items,
                            .count = heap_word(heap, object, OBJECT_SIZE),
                            .value_stride = 8};
}

/* An object keeps its attributes in a dictionary, or as bare values whose keys are its class's:
 * before 3.13 behind a pointer, and from then on in the object itself. */
struct members heap_attributes(struct heap *heap, uintptr_t object)
{
    const struct python_layout *layout = &heap->in->layout;
    uintptr_t type = heap_word(heap, object, OBJECT_TYPE), flags = heap_flags(heap, object);
    if (layout->minor < 11 || !(flags & TYPE_HAS_MANAGED_DICTIONARY)) {
        int64_t offset = (int64_t)heap_word(heap, type, TYPE_DICTIONARY_OFFSET);
        return heap_items(heap, offset > 0 ? heap_word(heap, object, (size_t)offset) : 0);
    }
    uintptr_t dictionary = heap_word(heap, object - 24, 0), values = 0;
    if (dictionary && !(dictionary & 1))
        return heap_items(heap, dictionary);
    if (layout->minor == 11)
        values = heap_word(heap, object - 32, 0);
    else if (layout->minor == 12 && dictionary)
        values = dictionary + 1;
    else if (layout->minor > 12 && flags & TYPE_HAS_INLINE_VALUES)
        values = object + heap_word(heap, type, TYPE_BASIC_SIZE) + VALUES_HEAD_BYTES;
    return values ? members_by(heap, heap_word(heap, type, layout->type_shared_keys), values)
                  : (struct members){0};
}
