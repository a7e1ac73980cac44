/* Tells vision weights from LLM weights where the stack does not, by matching the size of each
 * tensor against the checkpoint that was open. docs/phases.md has the method and its limits. */
#pragma once

#include "common/format/record.h"
#include "common/labels/rules.h"

struct splitter;

/* Borrows `rules`. */
struct splitter *splitter_new(const struct rules *rules);
void splitter_free(struct splitter *splitter);

/* Takes a checkpoint record. */
void splitter_see(struct splitter *splitter, const struct record *record);

/* Whether the tensors so far are at 32 bits where the checkpoint has 16. */
bool splitter_is_widened(const struct splitter *splitter);

/* Takes each tensor of weights. Returns its `phase`, made exact if the checkpoint settles it. */
enum phase splitter_next(void *splitter, enum phase phase, uint64_t bytes);
