/* The codec, against bytes worked out by hand from docs/development/format.md. */
#include "common/format/record.h"
#include "tests/unit/unit.h"

static struct record_cursor cursor_over(const void *bytes, size_t size)
{
    return (struct record_cursor){.next = bytes, .end = (const uint8_t *)bytes + size};
}

TEST(trailing_zero_fields_are_not_written)
{
    uint8_t out[RECORD_MAX_HEAD_BYTES];
    size_t size = record_encode_head(&(struct record){VLMT_FREE, .free = {300, 0}}, out);
    assert_int_equal(size, 4);
    assert_memory_equal(out, ((uint8_t[]){VLMT_FREE, 1, 0xac, 0x02}), 4);
}

TEST(the_largest_record_fits_its_buffer_and_reads_back)
{
    struct record record = {VLMT_ALLOC, .text = "", .text_bytes = 0}, read;
    memset(record.field, 0xff, sizeof record.field);
    uint8_t out[RECORD_MAX_HEAD_BYTES];
    struct record_cursor cursor = cursor_over(out, record_encode_head(&record, out));
    assert_int_equal(record_next(&cursor, &read), RECORD_OK);
    assert_memory_equal(read.field, record.field, sizeof record.field);
    assert_int_equal(record_next(&cursor, &read), RECORD_END);
}

TEST(stamps_go_into_the_cursor)
{
    const uint8_t bytes[] = {VLMT_CLOCK, 1, 100,       VLMT_THREAD, 1, 7,   VLMT_TICK,
                             1,          5, VLMT_MARK, 0x80,        2, 'h', 'i'};
    struct record_cursor cursor = cursor_over(bytes, sizeof bytes);
    struct record record;
    assert_int_equal(record_next(&cursor, &record), RECORD_OK);
    assert_int_equal(cursor.time_us, 105);
    assert_int_equal(cursor.thread, 7);
    assert_int_equal(record.text_bytes, 2);
    assert_memory_equal(record.text, "hi", 2);
}

TEST(a_later_writers_types_and_fields_are_skipped)
{
    const uint8_t bytes[] = {200, 10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, VLMT_TENSOR_FREE, 1, 42};
    struct record_cursor cursor = cursor_over(bytes, sizeof bytes);
    struct record record;
    assert_int_equal(record_next(&cursor, &record), RECORD_OK);
    assert_int_equal(record_next(&cursor, &record), RECORD_OK);
    assert_int_equal(record.tensor.address, 42);
}

TEST(every_cut_of_a_record_is_broken)
{
    const uint8_t bytes[] = {VLMT_STRING, 0x81, 0x80, 0x01, 3, 'a', 'b', 'c'};
    struct record record;
    for (size_t size = 1; size < sizeof bytes; size++) {
        struct record_cursor cursor = cursor_over(bytes, size);
        assert_int_equal(record_next(&cursor, &record), RECORD_BROKEN);
        assert_int_equal(record_next(&cursor, &record), RECORD_END);
    }
}

TEST(the_checksum_is_fnv_1a)
{
    assert_int_equal(record_checksum("foobar", 6), 0xbf9cf968);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trailing_zero_fields_are_not_written),
        cmocka_unit_test(the_largest_record_fits_its_buffer_and_reads_back),
        cmocka_unit_test(stamps_go_into_the_cursor),
        cmocka_unit_test(a_later_writers_types_and_fields_are_skipped),
        cmocka_unit_test(every_cut_of_a_record_is_broken),
        cmocka_unit_test(the_checksum_is_fnv_1a),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
