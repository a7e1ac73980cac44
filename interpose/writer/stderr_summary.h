/* The few lines on stderr that explain an out-of-memory failure or a bad exit, and are useful even
 * if the trace is lost. For the writer's thread. */
#pragma once

#include "common/ledger/ledger.h"

/* Borrows its arguments. */
void stderr_summary_set_up(const struct ledger *ledger, const char *report_command, bool is_quiet);

/* Takes every record, once the ledger has, with the cursor that gave its time and thread. */
void stderr_summary_see(const struct record *record, const struct record_cursor *cursor);
void stderr_summary_tick(uint64_t time_us);

/* Prints a failure that was held back, for a retry or by the rate limit. */
void stderr_summary_flush(void);

void stderr_summary_exit(int status);
