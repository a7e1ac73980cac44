/* Fixes that make the interrupted pass itself smaller. */
#pragma once

#include "analyzer/diagnose/remedies/offers.h"

/* Fewer items at once, or smaller ones: first whichever undoes what grew. */
void less_work_by_input(struct finding *finding, const struct account *account);

/* What the pass keeps of that kind from one layer after another, though autograd is off. */
uint64_t less_work_layer_outputs(const struct account *account, enum need_kind kind);

/* Fewer logits at once. */
void less_work_by_logits(struct finding *finding, const struct account *account);

/* A line outside any model, in pieces. */
void less_work_by_pieces(struct finding *finding, const struct account *account);
