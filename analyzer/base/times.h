/* Times as people read and type them. All are microseconds; a date counts from 1970, in UTC. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SECOND_US = 1000 * 1000
};

/* The date; and a time that only moves forward. */
uint64_t time_now_us(void);
uint64_t time_steady_us(void);

const char *time_iso(uint64_t date_us);      /* 2025-03-01T04:00:40.125Z */
const char *time_readable(uint64_t date_us); /* 2025-03-01 04:00:40 UTC */
const char *time_span(uint64_t span_us);     /* 12m 41s */

/* Reads "90", "1.5s" or "12m41s" as counted from `start_us`, "04:00:40" as the first such time from
 * then on, or a date in either form above. */
bool time_parse(const char *text, uint64_t start_us, uint64_t *date_us);
