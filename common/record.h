/* Turns a trace's records into bytes and back. Keeps no state, and allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vlmtrace_format.h"

enum {
    RECORD_MAX_FIELDS = 8,
    RECORD_MAX_HEAD_BYTES = 2 + 10 * (RECORD_MAX_FIELDS + 1),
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
        struct { uint64_t device, total_bytes, uuid, name; } device;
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
        struct { uint64_t device, is_trusted; } neighbours;
        struct { uint64_t total_bytes, available_bytes, resident_bytes,
                          limit_bytes, group_bytes; } host;
        struct { uint64_t wave; } state;
        struct { uint64_t age_us, wave; } birth;
        struct { uint64_t address, bytes, device, stack, flags, memory, owner, references; } live;
        struct { uint64_t allocations, frees, peak_bytes, tensors, tensor_peak_bytes,
                          pinned_peak_bytes, whole_segments, paged_segments; } counts;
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

/* The checksum of headers: 32-bit FNV-1a. */
uint32_t record_checksum(const void *data, size_t size);
uint32_t record_checksum_more(uint32_t sum, const void *data, size_t size);

static inline bool memory_is_on_host(uint64_t memory)
{
    return memory >= VLMT_PINNED && memory <= VLMT_REGISTERED;
}

/* The driver and the runtime share this code. */
enum {
    CUDA_OUT_OF_MEMORY = 2
};

static inline bool record_is_out_of_memory(const struct record *record)
{
    return record->type == VLMT_FAILURE && record->failure.status == CUDA_OUT_OF_MEMORY &&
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
