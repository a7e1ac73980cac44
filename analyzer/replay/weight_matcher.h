/* Tells vision weights from LLM weights where the stack does not, by matching the size of each
 * tensor against the model files that were open. docs/development/architecture.md has the method
 * and its limits. */
#pragma once

#include "common/format/record.h"
#include "common/labels/rules.h"

struct weight_matcher;

/* Borrows `rules`. */
struct weight_matcher *weight_matcher_new(const struct rules *rules);
void weight_matcher_free(struct weight_matcher *matcher);

/* Takes a piece of a safetensors header. */
void weight_matcher_see(struct weight_matcher *matcher, const struct record *record);

/* Whether the tensors so far are at 32 bits where the files have 16. */
bool weight_matcher_is_widened(const struct weight_matcher *matcher);

/* Takes each tensor of weights. Returns its `phase`, made exact if the files settle it. */
enum phase weight_matcher_next(void *matcher, enum phase phase, uint64_t bytes);
