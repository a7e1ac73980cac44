/* Turns a trace's records into bytes and back. */
#include "common/format/record.h"

#include "common/base/hash.h"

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
    return record_next_tensor(cursor, record) ? RECORD_OK : next_of_any_kind(cursor, record);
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

/* Fletcher's two sums, since a reader takes them over a whole file. */
uint64_t record_sum_chunk(uint64_t sum, const void *chunk, size_t size)
{
    const uint8_t *at = chunk;
    uint64_t word, first = 0, second = 0;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        second += first += word;
    }
    word = 0;
    memcpy(&word, at, size);
    return hash_chain(hash_chain(sum, first + word), second);
}
