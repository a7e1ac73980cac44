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

/* A tensor as a file has it. */
struct stored_tensor {
    const char *name;
    uint64_t bytes;
    unsigned float_bytes; /* of one element; 0 unless it is a float of 16 or 32 bits */
    enum part part;
};

/* Has `see` called with each tensor of the headers to come. */
void weight_matcher_listen(struct weight_matcher *matcher,
                           void (*see)(const struct stored_tensor *, void *), void *listener);

/* Takes each tensor of weights. Returns its `phase`, made exact if the files settle it. */
enum phase weight_matcher_next(void *matcher, enum phase phase, uint64_t bytes);
