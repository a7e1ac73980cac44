/* The two ledgers, in the corners that a program reaches only by a race or an error. */
#include <errno.h>

#include "common/ledger/ledger.h"
#include "tests/unit/unit.h"

enum {
    NO_STACK,
    WEIGHTS,
    KV
};

static struct rules *rules;
static struct ledger *ledger;
static const struct usage *usage;

#define APPLY_ON(thread, type, ...) \
    ledger_apply(ledger, &(struct record){type, .field = {__VA_ARGS__}}, thread)
#define APPLY(...) APPLY_ON(1, __VA_ARGS__)

static void define_phase_stack(uint64_t id, const char *phase)
{
    ledger_apply(ledger, &(struct record){VLMT_STRING, phase, strlen(phase), .string = {id}}, 1);
    APPLY(VLMT_FRAME, id, VLMT_FRAME_PHASE, id);
    APPLY(VLMT_STACK, id, 0, id);
}

static int set_up(__attribute__((unused)) void **state)
{
    ledger = ledger_new(rules = rules_new());
    usage = &ledger->devices[0].usage;
    define_phase_stack(WEIGHTS, "weights");
    define_phase_stack(KV, "kv_cache");
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    ledger_free(ledger);
    rules_free(rules);
    return 0;
}

TEST(a_segment_belongs_to_its_tensors_and_the_rest_is_cached)
{
    APPLY(VLMT_ALLOC, 1000, 100, 0, WEIGHTS, VLMT_PLAIN);
    assert_int_equal(usage->phase_bytes[PHASE_WEIGHTS], 100);
    APPLY(VLMT_TENSOR, 1010, 30, 0, KV);
    assert_int_equal(usage->phase_bytes[PHASE_WEIGHTS], 0);
    assert_int_equal(usage->phase_bytes[PHASE_KV_CACHE], 30);
    assert_int_equal(usage->cached_bytes, 70);
    APPLY(VLMT_TENSOR_FREE, 1010);
    assert_int_equal(usage->cached_bytes, 100);
}

TEST(a_tensor_keeps_its_phase_through_sleep_and_wake)
{
    APPLY(VLMT_ALLOC, 7, 100, 0, KV, VLMT_VMM);
    APPLY(VLMT_MAP, 1000, 100, 7);
    APPLY(VLMT_TENSOR, 1000, 80, 0, KV);
    APPLY(VLMT_UNMAP, 1000, 100);
    APPLY(VLMT_FREE, 7, VLMT_SPACE_HANDLE);
    assert_int_equal(usage->held_bytes, 0);
    assert_int_equal(usage->phase_bytes[PHASE_KV_CACHE], 0);

    APPLY(VLMT_ALLOC, 8, 100, 0, NO_STACK, VLMT_VMM);
    APPLY(VLMT_MAP, 1000, 100, 8);
    assert_int_equal(usage->phase_bytes[PHASE_KV_CACHE], 80);
    assert_int_equal(usage->phase_bytes[PHASE_UNKNOWN], 0);
}

TEST(a_handles_value_may_be_reused_while_its_memory_is_mapped)
{
    for (uint64_t page = 0; page < 3; page++) {
        APPLY(VLMT_ALLOC, 7, 100, 0, KV, VLMT_VMM);
        APPLY(VLMT_MAP, 1000 + 100 * page, 100, 7);
        APPLY(VLMT_FREE, 7, VLMT_SPACE_HANDLE);
    }
    assert_int_equal(ledger->counts.live_bytes, 300);
    APPLY(VLMT_UNMAP, 1000, 300);
    assert_int_equal(ledger->counts.live_bytes, 0);
    assert_int_equal(ledger->counts.frees, 3);
}

TEST(a_failed_free_takes_back_only_its_own_threads)
{
    APPLY(VLMT_ALLOC, 1000, 100, 0, KV, VLMT_PLAIN);
    APPLY(VLMT_ALLOC, 2000, 10, 0, KV, VLMT_PLAIN);
    APPLY_ON(1, VLMT_FREE, 1000);
    APPLY_ON(2, VLMT_FREE, 2000);
    APPLY_ON(1, VLMT_FREE_FAILED, 0);
    assert_int_equal(ledger->counts.live_bytes, 100);
    assert_int_equal(ledger->counts.frees, 1);

    APPLY_ON(2, VLMT_FREE, 2000); /* a double free */
    APPLY_ON(2, VLMT_FREE_FAILED, 0);
    assert_int_equal(ledger->counts.live_bytes, 100);
}

TEST(an_address_given_out_again_was_freed_unseen)
{
    APPLY(VLMT_ALLOC, 1000, 100, 0, KV, VLMT_PLAIN);
    APPLY(VLMT_ALLOC, 1050, 100, 0, WEIGHTS, VLMT_PLAIN);
    assert_int_equal(usage->held_bytes, 100);
    assert_int_equal(usage->phase_bytes[PHASE_KV_CACHE], 0);
}

static void add_holding(const struct holding *holding, void *sums)
{
    ((uint64_t *)sums)[holding->label.phase] += holding->bytes;
}

TEST(the_totals_add_up_whatever_the_records)
{
    static const uint8_t types[] = {
        VLMT_ALLOC,   VLMT_ALLOC,       VLMT_FREE,        VLMT_FREE_FAILED, VLMT_MAP,
        VLMT_UNMAP,   VLMT_TENSOR,      VLMT_TENSOR_FREE, VLMT_RETAIN,      VLMT_POOL,
        VLMT_CAPTURE, VLMT_CAPTURE_END, VLMT_CAPTURE_END, VLMT_CONTEXT_END, VLMT_GRAPH_MEMORY};
    unsigned seed = 1;
    for (int i = 0; i < 200000; i++) {
        struct record record = {types[rand_r(&seed) % COUNT(types)], .field = {0}};
        for (int field = 0; field < RECORD_MAX_FIELDS; field++)
            record.field[field] = rand_r(&seed) % 3 ? rand_r(&seed) % 9 : 0;
        if (record.type == VLMT_CAPTURE || record.type == VLMT_CAPTURE_END)
            record.capture.stream = 1;
        ledger_apply(ledger, &record, rand_r(&seed) % 2);

        uint64_t sum = usage->cached_bytes;
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            assert_in_range(usage->phase_bytes[phase], 0, usage->held_bytes);
            sum += usage->phase_bytes[phase];
        }
        assert_int_equal(sum, usage->held_bytes);
        assert_in_range(usage->held_bytes, 0, 1000);
    }
}

TEST(the_holdings_add_up_to_the_phases)
{
    APPLY(VLMT_ALLOC, 1000, 100, 0, WEIGHTS, VLMT_PLAIN);
    APPLY(VLMT_TENSOR, 1000, 30, 0, KV);
    APPLY(VLMT_TENSOR, 9000, 5, 0, KV); /* in no known segment */
    APPLY(VLMT_CAPTURE, 1);
    APPLY(VLMT_ALLOC, 2000, 50, 0, WEIGHTS, VLMT_PLAIN);
    APPLY(VLMT_TENSOR, 2000, 20, 0, KV);
    uint64_t sums[PHASE_COUNT] = {0};
    ledger_visit(ledger, add_holding, sums);
    assert_int_equal(sums[PHASE_KV_CACHE], 35);
    assert_int_equal(sums[PHASE_CUDA_GRAPHS], 50);
    assert_memory_equal(sums, usage->phase_bytes, sizeof sums);
}

TEST(nonsense_is_refused_and_admitted)
{
    APPLY(VLMT_STACK, 5, 5, 1); /* its own caller */
    assert_true(ledger->is_inexact);
    APPLY(VLMT_ALLOC, 1000, UINT64_MAX, 0, KV, VLMT_PLAIN);
    APPLY(VLMT_ALLOC, 1000, 1, VLMT_MAX_DEVICES, KV, VLMT_PLAIN);
    assert_int_equal(ledger->counts.allocations, 0);
    assert_false(ledger->is_out_of_memory);
}

static int allocations_left = -1; /* before the one that fails */

static bool is_refused(void)
{
    if (allocations_left < 0 || allocations_left--)
        return false;
    errno = ENOMEM;
    return true;
}

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size),
    *__real_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size)
{
    return is_refused() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
    return is_refused() ? NULL : __real_realloc(old, size);
}

static void apply_one_of_each(void)
{
    ledger_apply(ledger, &(struct record){VLMT_STRING, "_Z4loadv", 8, .string = {900}}, 1);
    APPLY(VLMT_FRAME, 900, VLMT_FRAME_NATIVE, 900);
    APPLY(VLMT_STACK, 900, 0, 900);
    APPLY(VLMT_CONTEXT, 5);
    APPLY(VLMT_CAPTURE, 1);
    APPLY(VLMT_ALLOC, 1000, 100, 0, KV, VLMT_POOLED, 0, 3);
    APPLY(VLMT_TENSOR, 1000, 30, 0, KV);
    APPLY(VLMT_FREE, 2000);
    APPLY(VLMT_STATE, 0);
    APPLY(VLMT_LIVE_BLOCK, 1000, 100, 0, KV, 0, VLMT_PLAIN, 0, 1);
    APPLY(VLMT_LIVE_TENSOR, 1000, 30, 0, KV);
    APPLY(VLMT_STATE_END, 0);
}

TEST(any_failed_allocation_is_told_from_nonsense)
{
    int failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        tear_down(NULL);
        set_up(NULL);
        allocations_left = failures;
        apply_one_of_each();
        has_failed = allocations_left < 0;
        allocations_left = -1;
        assert_int_equal(ledger->is_out_of_memory, has_failed);
        assert_int_equal(ledger->is_inexact, has_failed);
    }
    assert_in_range(failures, 20, 100);
}

int main(void)
{
#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(a_segment_belongs_to_its_tensors_and_the_rest_is_cached),
        LEDGER_TEST(a_tensor_keeps_its_phase_through_sleep_and_wake),
        LEDGER_TEST(a_handles_value_may_be_reused_while_its_memory_is_mapped),
        LEDGER_TEST(a_failed_free_takes_back_only_its_own_threads),
        LEDGER_TEST(an_address_given_out_again_was_freed_unseen),
        LEDGER_TEST(the_totals_add_up_whatever_the_records),
        LEDGER_TEST(the_holdings_add_up_to_the_phases),
        LEDGER_TEST(nonsense_is_refused_and_admitted),
        LEDGER_TEST(any_failed_allocation_is_told_from_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
