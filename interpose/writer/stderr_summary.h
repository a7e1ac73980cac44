/* The few lines on stderr that explain an out-of-memory failure or a bad exit, and are useful even
 * if the trace is lost. Those moments are also the landmarks that thinning keeps. Runs on the
 * writer's thread. */
#pragma once

#include "common/ledger/ledger.h"

struct notice;

/* Returns NULL without memory. Borrows `ledger`. */
struct notice *notice_new(const struct ledger *ledger);

/* Takes every record, once the ledger has, with the cursor that gave its time and thread. */
void notice_record(struct notice *notice, const struct record *record,
                   const struct record_cursor *cursor);
void notice_tick(struct notice *notice, uint64_t time_us);

/* Prints a failure that was held back, for a retry or by the rate limit. */
void notice_flush(struct notice *notice);

void notice_exit(struct notice *notice, int status);
