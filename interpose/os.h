/* The few things that the tracer asks of the system everywhere: time, a pause, and stderr. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MILLISECOND_US = 1000,
    SECOND_US = 1000 * 1000
};

uint64_t os_monotonic_us(void);
void os_pause_us(long microseconds);

/* Allows one event in `cost_us` on average, and bursts worth `burst_us`. `debt_until_us` starts at
 * 0 and is the caller's to guard. */
static inline bool os_rate_allows(uint64_t *debt_until_us, uint64_t now_us, uint64_t cost_us,
                                  uint64_t burst_us)
{
    if (*debt_until_us > now_us + burst_us)
        return false;
    *debt_until_us = (*debt_until_us > now_us ? *debt_until_us : now_us) + cost_us;
    return true;
}

/* Writes to stderr without stdio's locks. A closed pipe raises no signal. */
void os_write_stderr(const char *text);

/* Writes one line, prefixed "vlmtrace: ". */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
