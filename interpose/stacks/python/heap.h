/* Reads CPython's objects with no GIL, though other threads may change or free them meanwhile.
 *
 * All is read through /proc, where a stale pointer does no harm, and nothing is written. What a
 * stale pointer leads to may be nonsense, so a caller that must be right reads twice. An address of
 * 0 reads as nothing, so steps can be chained unchecked. */
#pragma once

#include "interpose/stacks/python/objects.h"

struct heap;

/* Returns NULL if memory cannot be read. Close it soon, since a fork waits for that. After
 * `max_reads` system calls, every read fails. */
struct heap *heap_open(const struct interpreter *in, int max_reads);
void heap_close(struct heap *heap);
const struct interpreter *heap_interpreter(const struct heap *heap);

/* Memory is read in blocks, which are remembered. This forgets them, and any failure. */
void heap_refresh(struct heap *heap);
bool heap_has_failed(const struct heap *heap);

/* What cannot be read is zeros. */
void heap_read(struct heap *heap, uintptr_t object, size_t offset, void *out, size_t size);
uintptr_t heap_word(struct heap *heap, uintptr_t object, size_t offset);

/* Copies a C string, cut to fit, and returns `out`. */
const char *heap_c_string(struct heap *heap, uintptr_t address, char *out, size_t size);

/* Likewise for a str, as UTF-8. Returns false if it was cut. */
bool heap_string(struct heap *heap, uintptr_t string, char *out, size_t size);

/* Of the object's type. */
uint64_t heap_flags(struct heap *heap, uintptr_t object);

/* What a cell holds; any other object itself. */
uintptr_t heap_unwrap(struct heap *heap, uintptr_t object);

/* The members of a container. One that has no value has been deleted. */
struct members {
    uintptr_t keys, values; /* the first of each; a sequence has no keys */
    uint64_t count;
    size_t key_stride, value_stride;
};

/* Of a dict, a list or a tuple; and of an instance's own attributes, but for those in slots. */
struct members heap_items(struct heap *heap, uintptr_t object);
struct members heap_attributes(struct heap *heap, uintptr_t object);

static inline uintptr_t heap_key(struct heap *heap, struct members members, uint64_t index)
{
    return heap_word(heap, members.keys, index * members.key_stride);
}

static inline uintptr_t heap_value(struct heap *heap, struct members members, uint64_t index)
{
    return heap_word(heap, members.values, index * members.value_stride);
}
