/* Adds fixes to a finding: in the engine's own words where it has any, or else in plain ones. Each
 * returns whether it added one. */
#pragma once

#include "analyzer/diagnose/remedies/advice.h"
#include "analyzer/diagnose/remedies/verify.h"

/* Only in the engine's words. */
bool offer_remedy(struct finding *finding, const struct account *account, enum remedy remedy,
                  double amount, struct change change);

/* A value of the engine's memory fraction, with what it does. */
bool offer_fraction(struct finding *finding, const struct evidence *evidence, double fraction,
                    const char *effect);

/* A variable that is no engine's own. */
void offer_variable(struct finding *finding, const char *name, const char *value,
                    const char *effect, struct change change);

/* A KV cache that is smaller by so much. */
bool offer_smaller_cache(struct finding *finding, const struct account *account, uint64_t bytes);

/* What the interrupted work would want freed, with its margin. */
uint64_t offer_wanted_bytes(const struct account *account);
