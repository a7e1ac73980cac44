/* Walks the dictionaries that a module keeps its parts in. */
#include "interpose/torch/census.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "interpose/journal/journal.h"
#include "interpose/observe/lookup.h"
#include "interpose/observe/values.h"
#include "interpose/stacks/python/tensor_shape.h"

enum {
    MAX_READS = 32768, /* which hold up the allocator */
    MAX_DEPTH = 24,
    SEEN_SLOTS = 8192,
};

struct census {
    struct heap *heap;
    struct module_count sum;
    struct census_parts parts;
    uint64_t part_counts[CENSUS_MAX_PARTS];
    bool has_failed;
    size_t seen_count;
    uintptr_t seen[SEEN_SLOTS]; /* modules and tensors may be shared */
};

static bool is_new(struct census *census, uintptr_t object)
{
    size_t at = hash_mix(0, object) % SEEN_SLOTS;
    while (census->seen[at] && census->seen[at] != object)
        at = (at + 1) % SEEN_SLOTS;
    if (census->seen[at])
        return false;
    census->seen[at] = object;
    census->has_failed |= ++census->seen_count > SEEN_SLOTS / 4 * 3;
    return true;
}

static void count_tensor(struct census *census, uintptr_t object)
{
    struct tensor_facts tensor;
    if (!tensor_facts_peek(census->heap, object, &tensor)) {
        census->has_failed = true;
        return;
    }
    uint64_t bytes = tensor.elements * tensor.element_bytes;
    struct module_count *sum = &census->sum;
    sum->elements += tensor.elements;
    sum->bytes += bytes;
    sum->gpu_elements += tensor.place == TENSOR_ON_GPU ? tensor.elements : 0;
    sum->gpu_bytes += tensor.place == TENSOR_ON_GPU ? bytes : 0;
    sum->trained_bytes += tensor.requires_grad ? bytes : 0;
    sum->flags |= tensor.place == TENSOR_NOWHERE ? VLMT_IS_UNFILLED : 0;
}

static void count_module(struct census *census, uintptr_t module, int depth);

/* They are modules at that depth, or with -1 tensors. One that a module does without is None, whose
 * type is not on the heap. */
static void count_members(struct census *census, uintptr_t container, int depth)
{
    struct heap *heap = census->heap;
    struct members members = heap_items(heap, container);
    census->has_failed |= !container || depth > MAX_DEPTH || members.count > SEEN_SLOTS;
    for (uint64_t i = 0; i < members.count && !census->has_failed; i++) {
        uintptr_t member = heap_value(heap, members, i);
        if (heap_flags(heap, member) & TYPE_IS_ON_HEAP && is_new(census, member))
            depth < 0 ? count_tensor(census, member) : count_module(census, member, depth);
        census->has_failed |= heap_has_failed(heap);
    }
}

static void count_module(struct census *census, uintptr_t module, int depth)
{
    struct heap *heap = census->heap;
    for (int i = 0; i < census->parts.count; i++)
        census->part_counts[i] +=
            heap_word(heap, module, OBJECT_TYPE) == (uintptr_t)census->parts.types[i];
    count_members(census, lookup_member(heap, module, "_parameters"), -1);
    count_members(census, lookup_member(heap, module, "_buffers"), -1);
    count_members(census, lookup_member(heap, module, "_modules"), depth + 1);
}

/* A freed object keeps its attributes for a while, but has no references. */
static struct census *begin(const struct interpreter *in, uintptr_t object)
{
    struct census *census = calloc(1, sizeof *census);
    if (census && (census->heap = heap_open(in, MAX_READS))) {
        census->has_failed = !(uint32_t)heap_word(census->heap, object, OBJECT_REFERENCES);
        return census;
    }
    free(census);
    return NULL;
}

static struct module_count end(struct census *census)
{
    struct module_count sum = census->has_failed ? (struct module_count){0} : census->sum;
    heap_close(census->heap);
    free(census);
    return sum;
}

static uint64_t flags_of(struct heap *heap, uintptr_t module)
{
    json_t *training = value_plain(heap, lookup_member(heap, module, "training"));
    json_t *source = value_plain(heap, lookup_member(heap, module, "name_or_path"));
    uint64_t flags = (json_is_false(training) ? VLMT_IS_IN_EVAL : 0) |
                     (json_string_length(source) ? VLMT_IS_PRETRAINED : 0);
    json_decref(training);
    json_decref(source);
    return flags;
}

void census_record_module(const struct interpreter *in, uintptr_t module,
                          const struct census_parts *parts)
{
    struct census *census = begin(in, module);
    if (!census)
        return;
    census->parts = *parts;
    count_module(census, module, 0);
    census->sum.flags |= flags_of(census->heap, module);
    for (int i = 0; i < parts->count; i++)
        census->sum.layers =
            census->part_counts[i] > 1 ? census->part_counts[i] : census->sum.layers;
    struct record record = {VLMT_MODULE, .module = end(census)};
    if (record.module.elements)
        journal_append(&record);
}

uint64_t census_optimized_bytes(const struct interpreter *in, uintptr_t optimizer)
{
    struct census *census = begin(in, optimizer);
    if (!census)
        return 0;
    struct heap *heap = census->heap;
    struct members groups = heap_items(heap, lookup_member(heap, optimizer, "param_groups"));
    for (uint64_t group = 0; group < groups.count && group < SEEN_SLOTS && !census->has_failed;
         group++)
        count_members(census, lookup_member(heap, heap_value(heap, groups, group), "params"), -1);
    return end(census).trained_bytes;
}
