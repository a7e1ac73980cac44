/* How an engine shares the GPU out: its memory fraction, and the KV cache that a request needs. */
#pragma once

#include "analyzer/diagnose/evidence.h"

/* The fraction, as it was asked for and as the figures show it; 0 if unknown. */
double budget_requested_fraction(const struct evidence *evidence);
double budget_inferred_fraction(const struct evidence *evidence);

/* What a change of 1 in that fraction is worth. */
double budget_fraction_base_bytes(const struct evidence *evidence);

/* One GPU's share of the KV cache for one token, or 0. */
uint64_t budget_token_bytes(const struct evidence *evidence);

/* The longest request that the engine was set up for, or 0. */
uint64_t budget_context_tokens(const struct evidence *evidence);
