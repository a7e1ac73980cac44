/* Takes readings, as many as are cheap. */
#include "interpose/events/on_readings.h"

#include <stdatomic.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/journal/journal.h"
#include "interpose/stacks/stacks.h"

enum {
    READING_COST_US = 250 * MILLISECOND_US,
    READING_BURST_US = 16 * SECOND_US,
    /* A reading usually takes 10 us, but on some systems milliseconds. They get fewer. */
    COST_PER_US_SPENT = 1000,
};

/* Threads that race on one of these only take a reading more or less. */
static _Atomic uint64_t debts_us[VLMT_MAX_DEVICES];

void on_query(struct call *call, const size_t *free_bytes, const size_t *total_bytes)
{
    if (!call->status && free_bytes && total_bytes && call_claim(EFFECT_READING)) {
        uint32_t device = call->backend->current_device();
        call->backend->describe(device);
        call->backend->refresh_pools();
        JOURNAL(VLMT_READING, reading, device, *free_bytes, *total_bytes, stacks_of_call(), false);
    }
}

void readings_take(const struct gpu_backend *backend, uint32_t device, bool is_urgent)
{
    uint64_t debt_us = debts_us[device];
    bool is_due = os_rate_allows(&debt_us, thread.recent_us, READING_COST_US, READING_BURST_US);
    if ((!is_due && !is_urgent) || backend->current_device() != device)
        return;

    size_t free_bytes, total_bytes;
    uint64_t start_us = os_monotonic_us();
    backend->refresh_pools();
    if (backend->read_free(&free_bytes, &total_bytes))
        JOURNAL(VLMT_READING, reading, device, free_bytes, total_bytes, 0, false);
    if (is_due)
        debts_us[device] = debt_us + (os_monotonic_us() - start_us) * COST_PER_US_SPENT;
}

AT_FORK_RESET(debts_us);
