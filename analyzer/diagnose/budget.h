/* How an engine shares the GPU out: its memory fraction, and the KV cache that a request needs. */
#pragma once

#include "analyzer/diagnose/evidence.h"

/* The fraction in force, and as the figures show it; 0 if unknown. */
double budget_fraction(const struct evidence *evidence);
double budget_inferred_fraction(const struct evidence *evidence);

/* What a change of 1 in that fraction is worth. */
double budget_fraction_base_bytes(const struct evidence *evidence);

/* The count of one kind of ranks, or 0 if the settings do not say. */
uint64_t budget_ranks(const struct evidence *evidence, enum role role);

/* One GPU's share of the KV cache for a request of that length, at most; or 0. */
uint64_t budget_request_bytes(const struct evidence *evidence, uint64_t tokens);

/* Whether that is exact for the longest request, and not only a bound. */
bool budget_knows_request(const struct evidence *evidence);

/* The longest request that a cache of this size holds, up to the present context; or 0. */
uint64_t budget_fitting_tokens(const struct evidence *evidence, uint64_t cache_bytes);

/* A recurrent model needs a block of the cache for each sequence. Returns how many sequences such a
 * cache allows, or 0 if it allows those that are set. */
uint64_t budget_most_sequences(const struct evidence *evidence, uint64_t cache_bytes);

/* The longest request that the engine was set up for, or 0. */
uint64_t budget_context_tokens(const struct evidence *evidence);
