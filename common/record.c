/* Turns a trace's records into bytes and back. */
#include "common/record.h"

#include <string.h>

_Static_assert(sizeof(struct vlmt_header) == 256, "the header's size is part of the format");
_Static_assert(sizeof(struct vlmt_chunk) == 24, "a chunk's header has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are read and written in place");

size_t record_encode_head(const struct record *record, uint8_t out[RECORD_MAX_HEAD_BYTES])
{
    size_t count = RECORD_MAX_FIELDS;
    while (count && !record->field[count - 1])
        count--;

    uint8_t *next = out;
    *next++ = (uint8_t)record->type;
    *next++ = (uint8_t)(count | (record->text ? VLMT_HAS_TEXT : 0));
    for (size_t i = 0; i < count; i++)
        next = record_put_number(next, record->field[i]);
    if (record->text)
        next = record_put_number(next, record->text_bytes);
    return (size_t)(next - out);
}

static bool get_number(struct record_cursor *cursor, uint64_t *value)
{
    uint64_t sum = 0;
    for (unsigned shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
        uint8_t byte = *cursor->next++;
        sum |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = sum;
            return true;
        }
    }
    return false;
}

/* Reads a number of up to 8 bytes without a branch. Sets *is_long, and not the number, if longer.
 */
static inline const uint8_t *get_short_number(const uint8_t *next, uint64_t *value, bool *is_long)
{
    uint64_t word;
    memcpy(&word, next, sizeof word);
    uint64_t ends = ~word & 0x8080808080808080U;
    *is_long |= !ends;
    word &= (ends ^ (ends - 1)) & 0x7f7f7f7f7f7f7f7fU;
    word = (word & 0x007f007f007f007fU) | (word & 0x7f007f007f007f00U) >> 1;
    word = (word & 0x00003fff00003fffU) | (word & 0x3fff00003fff0000U) >> 2;
    *value = (word & 0x0fffffffU) | (word & 0x0fffffff00000000U) >> 4;
    return next + __builtin_ctzll(ends | 1ULL << 63) / 8 + 1;
}

/* Nearly all records are a tensor's, in one of two shapes. Returns false for any other. */
static inline bool decode_tensor(struct record_cursor *cursor, struct record *record)
{
    const uint8_t *next = cursor->next;
    if (cursor->end - next < RECORD_MAX_HEAD_BYTES)
        return false;
    bool is_free = next[0] == VLMT_TENSOR_FREE && next[1] == 1, is_long = false;
    if (!is_free && (next[0] != VLMT_TENSOR || next[1] != 4))
        return false;
    record->type = next[0];
    record->text = NULL;
    record->text_bytes = 0;
    next = get_short_number(next + 2, &record->tensor.address, &is_long);
    if (!is_free) {
        next = get_short_number(next, &record->tensor.bytes, &is_long);
        record->tensor.device = *next;
        is_long |= *next++ >= 0x80;
        next = get_short_number(next, &record->tensor.stack, &is_long);
    }
    cursor->next = is_long ? cursor->next : next;
    return !is_long;
}

static bool decode(struct record_cursor *cursor, struct record *record)
{
    if (cursor->end - cursor->next < 2 || !cursor->next[0])
        return false;
    *record = (struct record){.type = *cursor->next++};
    unsigned shape = *cursor->next++;

    uint64_t value;
    for (unsigned i = 0; i < (shape & ~VLMT_HAS_TEXT); i++) {
        if (!get_number(cursor, &value))
            return false;
        if (i < RECORD_MAX_FIELDS)
            record->field[i] = value;
    }
    if (!(shape & VLMT_HAS_TEXT))
        return true;
    if (!get_number(cursor, &value) || value > VLMT_MAX_TEXT_BYTES ||
        value > (uint64_t)(cursor->end - cursor->next))
        return false;
    record->text = (const char *)cursor->next;
    record->text_bytes = value;
    cursor->next += value;
    return true;
}

__attribute__((noinline)) static enum record_result next_of_any_kind(struct record_cursor *cursor,
                                                                     struct record *record)
{
    while (cursor->next != cursor->end) {
        if (!decode(cursor, record)) {
            cursor->next = cursor->end;
            return RECORD_BROKEN;
        }
        if (record->type == VLMT_CLOCK)
            cursor->time_us = record->clock.time_us;
        else if (record->type == VLMT_TICK)
            cursor->time_us += record->tick.step_us;
        else if (record->type == VLMT_THREAD)
            cursor->thread = record->thread.id;
        else
            return RECORD_OK;
    }
    return RECORD_END;
}

enum record_result record_next(struct record_cursor *cursor, struct record *record)
{
    return decode_tensor(cursor, record) ? RECORD_OK : next_of_any_kind(cursor, record);
}

uint32_t record_checksum(const void *data, size_t size)
{
    return record_checksum_more(2166136261U, data, size);
}

uint32_t record_checksum_more(uint32_t sum, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i++)
        sum = (sum ^ bytes[i]) * 16777619U;
    return sum;
}
