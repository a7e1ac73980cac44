/* What a diagnosis looks at: one GPU at the moment that matters, with all else that is known. The
 * functions are the measures and tests that several causes and remedies share. */
#pragma once

#include "analyzer/engines/launch_config.h"
#include "analyzer/engines/model_shape.h"
#include "analyzer/measure/hosts.h"
#include "analyzer/measure/snapshot.h"
#include "common/base/text.h"

struct evidence {
    const struct launch_summary *summary;
    const struct launch_config *setup;
    const struct engine *engine; /* never NULL: one that is not recognised has no flags */
    const char *fraction_flag;   /* NULL if it has none */
    const char *context_flag;    /* NULL unless its KV cache must hold the whole context */
    const struct model *model;
    const struct hosts *hosts;
    const struct failure *failure; /* or NULL */
    bool is_at_sizing;             /* the launch gave up just after asking how much was free */
    bool is_failure_shown;         /* the report shows the moment of one */
    const struct gpu_snapshot *gpu, *gpus;
    size_t gpu_count;
};

/* Fills in `setup`, `engine` and the two flags. */
void evidence_set_config(struct evidence *evidence, const struct launch_config *config);

unsigned percent_of_gpu(uint64_t bytes, const struct gpu_snapshot *gpu);

/* The failure's phase, or PHASE_COUNT with none. */
enum phase evidence_phase(const struct evidence *evidence);

/* What a phase holds, with the failed request if that is its own. */
uint64_t evidence_need_bytes(const struct evidence *evidence, enum phase phase);

/* The least that was missing: the run might have asked for more, had it gone on. */
uint64_t evidence_shortfall_bytes(const struct evidence *evidence);

/* Whether a request for device memory met a GPU that really had too little free. */
bool evidence_is_full(const struct evidence *evidence);

/* What this launch can have of the GPU: what it holds and what is free. */
uint64_t evidence_capacity_bytes(const struct evidence *evidence);

/* The KV cache that was set aside in advance, with the request if that is for it. */
uint64_t evidence_cache_bytes(const struct evidence *evidence);

/* What the weights and that cache leave of the capacity. */
uint64_t evidence_headroom_bytes(const struct evidence *evidence);

/* What the contexts and kernels of the launch's processes usually take, at most. */
uint64_t evidence_context_bytes(const struct evidence *evidence);

/* Whether a holder has gathered its allocations over many steps of the program, and not within one
 * pass through a model's layers. */
bool holder_is_piled_up(const struct holder *holder, const struct gpu_snapshot *gpu);
bool holder_is_in_layer(const struct holder *holder);

/* The bytes of all such holders of `phase`, or of any phase if that is PHASE_COUNT. */
uint64_t evidence_piled_bytes(const struct evidence *evidence, enum phase phase);

/* The activations that were rising when the request failed. */
struct spike {
    uint64_t held_bytes, need_bytes; /* without and with the request; leaks are left out */
    uint64_t peak_bytes;             /* an estimate of where it would have ended */
    uint64_t room_bytes;             /* that it could have had */
    uint64_t startup_bytes, survived_bytes;
    uint64_t missing_bytes; /* to free, with a margin, for that peak to fit */
};
struct spike evidence_spike(const struct evidence *evidence, enum phase phase);

/* Whether the failed request is an attention matrix, and if so, about how many rows it has. */
bool evidence_is_quadratic(const struct evidence *evidence);
uint64_t evidence_matrix_rows(const struct evidence *evidence);

/* Whether the failed request is for quantising or repacking weights. */
bool evidence_is_converting(const struct evidence *evidence);

/* The engine's memory fraction, as it was asked for and as the figures show it; 0 if unknown. */
double evidence_requested_fraction(const struct evidence *evidence);
double evidence_inferred_fraction(const struct evidence *evidence);

/* What a change of 1 in that fraction is worth. */
double evidence_fraction_base_bytes(const struct evidence *evidence);

/* One GPU's share of the KV cache for one token, or 0. */
uint64_t evidence_token_bytes(const struct evidence *evidence);

/* The longest request that the engine was set up for, or 0. */
uint64_t evidence_context_tokens(const struct evidence *evidence);
