/* Turns a trace's records into bytes and back. Keeps no state, and allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "vlmtrace_format.h"

enum {
    RECORD_MAX_FIELDS = 8,
    RECORD_MAX_HEAD_BYTES = 2 + 10 * (RECORD_MAX_FIELDS + 1),
};

/* Of a module's parameters and buffers. */
struct module_count {
    uint64_t elements, bytes, gpu_elements, gpu_bytes, trained_bytes, flags, layers;
};

/* The members of the union name each type's fields, in the order of the file. */
struct record {
    enum vlmt_record_type type;
    const char *text; /* or NULL; not terminated */
    size_t text_bytes;
    union {
        uint64_t field[RECORD_MAX_FIELDS];
        /* clang-format off */
        struct { uint64_t time_us; } clock;
        struct { uint64_t step_us; } tick;
        struct { uint64_t id; } thread, string;
        struct { uint64_t id, kind, function, file, line, class_name, offset; } frame;
        struct { uint64_t id, caller, frame; } stack;
        struct { uint64_t is_gap; } note;
        struct { uint64_t device, total_bytes, uuid, name, is_integrated; } device;
        struct { uint64_t address, bytes, device, stack, memory, call, owner; } alloc;
        struct { uint64_t address, space; } free;
        struct { uint64_t address, bytes, handle; } map, unmap, retain;
        struct { uint64_t address, bytes, device, stack; } tensor;
        struct { uint64_t bytes, device, stack, memory, call, status; } failure;
        struct { uint64_t device, free_bytes, total_bytes, stack, is_from_nvml; } reading;
        struct { uint64_t id, device, reserved_bytes; } pool;
        struct { uint64_t device, reserved_bytes, stack; } graph;
        struct { uint64_t id, device, stack; } context;
        struct { uint64_t stream, stack, thread; } capture;
        struct { uint64_t offset, total_bytes; } checkpoint;
        struct { uint64_t device, total_bytes, uuid, name, free_plus_one; } visible;
        struct { uint64_t device, pid, bytes; } neighbour;
        struct { uint64_t device, is_trusted, listed; } neighbours;
        struct { uint64_t total_bytes, available_bytes, resident_bytes,
                          limit_bytes, group_bytes; } host;
        struct { uint64_t wave; } state;
        struct { uint64_t age_us, wave; } birth;
        struct { uint64_t address, bytes, device, stack, flags, memory, owner, references; } live;
        struct { uint64_t allocations, frees, peak_bytes, tensors, tensor_peak_bytes,
                          pinned_peak_bytes, whole_segments, paged_segments; } counts;
        struct { uint64_t stack, model; } pass;
        struct { uint64_t stack, model, class_name; } load;
        struct { uint64_t name, owner, flags, sizes[5]; } argument;
        struct { uint64_t class_name, bytes; } optimizer;
        struct module_count module;
        struct { uint64_t bytes; } model_file;
        struct { uint64_t class_name, stack, refusal; } raise;
        struct { uint64_t kind, flags, items, patches, tokens, width, height, parts; } input;
        struct { uint64_t position, start_us, end_us, flags, devices, marks,
                          labels_sum, chunks_sum; } stretch;
        struct { uint64_t device, label, cached_bytes, pinned_bytes, managed_bytes, tensor_bytes,
                          least_pinned_bytes; } point;
        /* clang-format on */
    };
};

static inline uint8_t *record_put_number(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Writes all of `record` but its text, which the caller appends. Returns the bytes written. */
size_t record_encode_head(const struct record *record, uint8_t out[RECORD_MAX_HEAD_BYTES]);

/* Where a reader stands in a run of records. */
struct record_cursor {
    const uint8_t *next, *end;
    uint64_t time_us, thread; /* of the record last returned */
};

enum record_result {
    RECORD_OK,
    RECORD_END,
    RECORD_BROKEN
};

/* Reads the next record; those that only set the time or the thread go into the cursor. Absent
 * fields of its type read as 0, and surplus ones are skipped. `record->text` points into the
 * cursor's bytes. */
enum record_result record_next(struct record_cursor *cursor, struct record *record);

/* Returns the number of `size` bytes, at most 8, that starts `word`. */
static inline uint64_t record_short_number(uint64_t word, unsigned size)
{
    word &= 0x7f7f7f7f7f7f7f7fU >> (64 - 8 * size);
    word = (word & 0x007f007f007f007fU) | (word & 0x7f007f007f007f00U) >> 1;
    word = (word & 0x00003fff00003fffU) | (word & 0x3fff00003fff0000U) >> 2;
    return (word & 0x0fffffffU) | (word & 0x0fffffff00000000U) >> 4;
}

/* Nearly all records are a tensor's, in one of two shapes. This reads the next if it is of those,
 * and otherwise returns false without moving on. Addresses nearly always take 7 bytes, and a branch
 * on that lets the processor start on the next record early. */
__attribute__((always_inline)) static inline bool record_next_tensor(struct record_cursor *cursor,
                                                                     struct record *record)
{
    const uint64_t ends = 0x8080808080808080U;
    const uint8_t *next = cursor->next;
    if (cursor->end - next < RECORD_MAX_HEAD_BYTES)
        return false;
    uint16_t head;
    uint64_t word;
    memcpy(&head, next, sizeof head);
    memcpy(&word, next + 2, sizeof word);
    if ((head != (1 << 8 | VLMT_TENSOR_FREE) && head != (4 << 8 | VLMT_TENSOR)) || !(~word & ends))
        return false;
    if (__builtin_expect((word & ends >> 8) == ends >> 16, 1)) {
        record->tensor.address = record_short_number(word, 7);
        next += 2 + 7;
    } else {
        unsigned size = (unsigned)__builtin_ctzll(~word & ends) / 8 + 1;
        record->tensor.address = record_short_number(word, size);
        next += 2 + size;
    }
    if (head == (4 << 8 | VLMT_TENSOR)) {
        memcpy(&word, next, sizeof word);
        unsigned size = (unsigned)__builtin_ctzll((~word & ends) | 1ULL << 63) / 8 + 1;
        record->tensor.bytes = record_short_number(word, size);
        next += size;
        if (size == 8 || next[0] >= 0x80 || (next[1] & next[2] & next[3]) >= 0x80)
            return false;
        record->tensor.device = next[0];
        uint64_t stack = next[1];
        if (next += 2, stack >= 0x80)
            stack += ((uint64_t)*next++ - 1) << 7;
        if (next[-1] >= 0x80)
            stack += ((uint64_t)*next++ - 1) << 14;
        record->tensor.stack = stack;
    }
    record->type = head & 0xff;
    record->text = NULL;
    record->text_bytes = 0;
    cursor->next = next;
    return true;
}

/* The checksum of headers: 32-bit FNV-1a. */
uint32_t record_checksum(const void *data, size_t size);
uint32_t record_checksum_more(uint32_t sum, const void *data, size_t size);

/* Carries a stretch's sum on over one chunk, with its header. Any one wrong word changes it. */
uint64_t record_sum_chunk(uint64_t sum, const void *chunk, size_t size);

static inline bool memory_is_on_host(uint64_t memory)
{
    return memory >= VLMT_PINNED && memory <= VLMT_REGISTERED;
}

static inline bool record_is_out_of_memory(const struct record *record)
{
    return record->type == VLMT_FAILURE && record->failure.status == VLMT_OUT_OF_MEMORY &&
           record->failure.device < VLMT_MAX_DEVICES;
}

/* Sums of sizes cannot overflow below this. No GPU comes near it. */
#define RECORD_MAX_BYTES (1ULL << 48)

static inline bool record_is_reading(const struct record *record)
{
    return record->type == VLMT_READING && record->reading.device < VLMT_MAX_DEVICES &&
           record->reading.free_bytes <= record->reading.total_bytes &&
           record->reading.total_bytes && record->reading.total_bytes < RECORD_MAX_BYTES;
}
