/* A state is all that is live, as records. It stands for the events before it. */
#pragma once

#include "common/ledger/types.h"

void state_save(const struct ledger *ledger, ledger_sink *sink, void *argument);

/* Takes a record that occurs only in states. */
void state_apply(struct ledger *ledger, const struct record *record);

/* Forgets all that is live, and any state that is half read. Keeps the definitions. */
void state_clear(struct ledger *ledger);

void state_take_summary(struct ledger *ledger, const struct record *record);
