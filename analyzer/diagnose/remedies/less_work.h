/* Fixes that make the interrupted pass itself smaller. */
#pragma once

#include "analyzer/diagnose/remedies/offers.h"

/* Fewer items at once, or smaller ones: first whichever undoes what grew. */
void less_work_by_input(struct finding *finding, const struct account *account);

/* Fewer logits at once. */
void less_work_by_logits(struct finding *finding, const struct account *account);

/* A line outside any model, in pieces. */
void less_work_by_pieces(struct finding *finding, const struct account *account);
