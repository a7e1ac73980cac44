/* What the weights on the GPU come to, and what a load or a KV cache had still to allocate. */
#pragma once

#include "analyzer/diagnose/evidence.h"

/* The load that the failed allocation was for, or NULL. */
const struct model_load *loading_current(const struct evidence *evidence);

/* What a draft model and adapters have loaded, and whether the failed allocation was theirs. */
uint64_t loading_extra_bytes(const struct evidence *evidence);
bool loading_is_extra(const struct evidence *evidence);

/* The weights of the launch on this GPU, with those and with any that no rule names. */
uint64_t loading_held_bytes(const struct evidence *evidence);

/* Those less any second copy: the most that can be in training. */
uint64_t loading_trained_bytes(const struct evidence *evidence);

/* How many models the process that failed has, or is loading, there. Parts count as one. */
size_t loading_model_count(const struct evidence *evidence);

/* The latest load that repeats one whose weights are still there, or NULL. */
const struct model_load *loading_last_copy(const struct evidence *evidence);

/* Whether such a load is only the checkpoint, on its way into the model that it repeats. */
bool loading_is_staging(const struct model_load *load);

/* Whether the current load has placed its whole checkpoint, and goes on with more of its sizes. */
bool loading_is_read_again(const struct evidence *evidence);

/* Whether the model that is being moved to the GPU was seen to be at 32 bits. */
bool loading_is_made_wide(const struct evidence *evidence);

/* Whether a 16-bit checkpoint is held at 32 bits, or is about to be. */
bool loading_is_wide(const struct evidence *evidence, const struct model_load *load);

/* Whether the failed allocation is for quantising or repacking weights. */
bool loading_is_converting(const struct evidence *evidence);

/* What the current load holds, with the failed allocation. */
uint64_t loading_reached_bytes(const struct evidence *evidence);

/* What this GPU would hold of the current load when it is over, or 0 if that is unknown. */
uint64_t loading_final_bytes(const struct evidence *evidence);

/* After the failed allocation, as far as is known. */
uint64_t loading_weights_to_come(const struct evidence *evidence);
uint64_t loading_cache_to_come(const struct evidence *evidence);

/* The layers of the part that has this phase, or 0. */
uint64_t loading_layer_count(const struct evidence *evidence, enum phase phase);
