/* Finds the mildest sets of settings with which an engine that budgets its own start-up will start.
 */
#pragma once

#include "analyzer/diagnose/account.h"
#include "analyzer/diagnose/finding.h"

/* Whether the engine is of that kind, and stopped before it had settled the size of its cache. */
bool replan_applies(const struct evidence *evidence);

/* Adds each as a fix, and returns whether there was any. */
bool replan_offer(struct finding *finding, const struct account *account);

/* Adds one that has the engine leave room for its largest image, if it was told not to. */
void replan_offer_profile(struct finding *finding, const struct account *account);
