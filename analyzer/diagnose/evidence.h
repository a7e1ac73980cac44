/* What a diagnosis looks at: one GPU at the moment that matters, with all else that is known. */
#pragma once

#include "analyzer/engines/launch_config.h"
#include "analyzer/engines/model_shape.h"
#include "analyzer/measure/hosts.h"
#include "analyzer/measure/snapshot.h"
#include "analyzer/measure/work.h"
#include "common/base/text.h"

/* Each is a bit, so that a cause can say to which it applies. */
enum happening {
    NOTHING_FAILED = 1,
    GPU_WAS_FULL = 2,
    LIMIT_REFUSED = 4,
    PINNING_FAILED = 8,
    FAILED_UNMEASURED = 16, /* an allocation failed, and nothing says how full the GPU was */
    HOST_RAN_OUT = 32,
    ENGINE_GAVE_UP = 64, /* or at least ended just after asking how much was free */
    ANY_HAPPENING = 127,
};

struct evidence {
    const struct launch_summary *summary;
    const struct launch_config *setup;
    const struct engine *engine; /* never NULL: one that is not recognised has no flags */
    const char *fraction_flag;   /* NULL if it has none */
    const char *context_flag;    /* NULL unless its KV cache must hold the whole context */
    const struct model *model;
    const struct hosts *hosts;
    const struct failure *failure; /* or NULL, and then so is the work */
    const struct work *work;
    bool is_at_sizing;     /* the launch ended just after asking how much was free */
    bool is_failure_shown; /* the report shows the moment of one */
    const struct gpu_snapshot *gpu, *gpus;
    size_t gpu_count;
    enum happening happening;
    uint64_t spare_bytes; /* that a fix is to leave over */
};

/* Fills in `setup`, `engine` and the two flags. */
void evidence_set_config(struct evidence *evidence, const struct launch_config *config);

unsigned percent_of_gpu(uint64_t bytes, const struct gpu_snapshot *gpu);

/* The failure's phase, or PHASE_COUNT with none. */
enum phase evidence_phase(const struct evidence *evidence);

/* Of the process that failed. */
const struct catalog *evidence_catalog(const struct evidence *evidence);
const struct stack_role *evidence_role(const struct evidence *evidence, uint32_t stack);
bool evidence_has_tensors(const struct evidence *evidence);

/* The size of the failed allocation, or 0. */
uint64_t evidence_failed_bytes(const struct evidence *evidence);

/* What a phase holds, with the failed allocation if that is its own. */
uint64_t evidence_need_bytes(const struct evidence *evidence, enum phase phase);

/* What was free, less what the engine or a limit kept back; and what the allocation lacked. */
uint64_t evidence_free_bytes(const struct evidence *evidence);
uint64_t evidence_shortfall_bytes(const struct evidence *evidence);

/* What this launch can have of the GPU: what it holds and what is free. */
uint64_t evidence_capacity_bytes(const struct evidence *evidence);

/* Whether a holder is a KV cache that was made in advance, and not by a pass. */
bool holder_is_set_aside(const struct holder *holder);

/* What such holders have; and that with the failed allocation, if it was for such a cache. */
uint64_t evidence_held_cache_bytes(const struct evidence *evidence);
uint64_t evidence_cache_bytes(const struct evidence *evidence);

/* What the weights and that cache leave of the capacity. */
uint64_t evidence_headroom_bytes(const struct evidence *evidence);

/* What the CUDA contexts and kernels of the launch's processes usually take, at most. */
uint64_t evidence_context_bytes(const struct evidence *evidence);

/* Whether the GPU's memory is the host's, so that nothing is gained by moving bytes there. */
static inline bool evidence_is_shared(const struct evidence *evidence)
{
    return evidence->gpu->gpu->is_integrated;
}

/* What the host could have taken back from its file cache, of such a GPU's memory. CUDA counts that
 * as in use. */
uint64_t evidence_file_cache_bytes(const struct evidence *evidence);

/* How long after the launch's start, in words. */
const char *evidence_since_start(const struct evidence *evidence, uint64_t time_us);
