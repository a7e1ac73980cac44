/* Measures the GPU at the moment of a diagnosis. */
#include "analyzer/diagnose/evidence.h"

#include <string.h>

#include "analyzer/base/times.h"

void evidence_set_config(struct evidence *evidence, const struct launch_config *config)
{
    evidence->setup = config;
    evidence->engine = config->engine ? config->engine : engines_general();
    evidence->fraction_flag = launch_config_name(config, ROLE_MEMORY_FRACTION);
    evidence->context_flag = engine_has_trait(evidence->engine, TRAIT_CACHE_HOLDS_CONTEXT)
                                 ? launch_config_name(config, ROLE_CONTEXT_TOKENS)
                                 : NULL;
}

unsigned percent_of_gpu(uint64_t bytes, const struct gpu_snapshot *gpu)
{
    return percent_of(bytes, gpu->total_bytes);
}

enum phase evidence_phase(const struct evidence *evidence)
{
    return evidence->failure ? evidence->failure->label.phase : PHASE_COUNT;
}

const struct catalog *evidence_catalog(const struct evidence *evidence)
{
    return &evidence->failure->process->ledger->catalog;
}

const struct stack_role *evidence_role(const struct evidence *evidence, uint32_t stack)
{
    return stack_role(evidence->work->rounds.roles, stack);
}

bool evidence_has_tensors(const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    return failure && (failure->memory == VLMT_TORCH || failure->process->ledger->counts.tensors);
}

uint64_t evidence_failed_bytes(const struct evidence *evidence)
{
    return evidence->failure ? smaller(evidence->failure->bytes, RECORD_MAX_BYTES) : 0;
}

uint64_t evidence_need_bytes(const struct evidence *evidence, enum phase phase)
{
    return evidence->gpu->usage.phase_bytes[phase] +
           (evidence_phase(evidence) == phase ? evidence_failed_bytes(evidence) : 0);
}

uint64_t evidence_free_bytes(const struct evidence *evidence)
{
    if (evidence->happening == LIMIT_REFUSED)
        return 0;
    if (!evidence->failure || evidence->failure->has_failed_call || !evidence->engine->reserve_mib)
        return evidence->gpu->free_bytes;
    return smaller(less_by(evidence->gpu->free_bytes, evidence->engine->reserve_mib * MIB),
                   evidence_failed_bytes(evidence));
}

uint64_t evidence_shortfall_bytes(const struct evidence *evidence)
{
    return less_by(evidence_failed_bytes(evidence), evidence_free_bytes(evidence));
}

uint64_t evidence_capacity_bytes(const struct evidence *evidence)
{
    return evidence_free_bytes(evidence) + evidence->gpu->usage.held_bytes;
}

bool holder_is_set_aside(const struct holder *holder)
{
    return stack_is_set_aside(&holder->process->ledger->catalog, holder->stack, holder->label) &&
           !waves_are_many(holder->waves, holder->label);
}

uint64_t evidence_held_cache_bytes(const struct evidence *evidence)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, evidence->gpu->holders)
        bytes += holder_is_set_aside(holder) ? holder->bytes : 0;
    return bytes;
}

uint64_t evidence_cache_bytes(const struct evidence *evidence)
{
    bool is_for_cache = evidence->work && evidence->work->is_setting_aside;
    return evidence_held_cache_bytes(evidence) +
           (is_for_cache ? evidence_failed_bytes(evidence) : 0);
}

uint64_t evidence_headroom_bytes(const struct evidence *evidence)
{
    return less_by(evidence_capacity_bytes(evidence),
                   usage_weights(&evidence->gpu->usage) + evidence_held_cache_bytes(evidence));
}

/* A context takes about 500 MiB. With an engine's kernels it grows, the more on a large GPU. */
uint64_t evidence_context_bytes(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes =
        larger(smaller(1536 * MIB + gpu->total_bytes / 40, gpu->total_bytes / 4), 640 * MIB);
    return bytes + less_by(gpu->process_count, 1) * 640 * MIB;
}

uint64_t evidence_file_cache_bytes(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    FOR_EACH (host, evidence->hosts->all)
        if (evidence_is_shared(evidence) && !strcmp(host->name, gpu->gpu->host))
            return smaller(gpu->untracked_bytes,
                           less_by(host->memory.available_bytes,
                                   gpu->free_bytes +
                                       less_by(gpu->usage.held_bytes, host->memory.shared_bytes)));
    return 0;
}

const char *evidence_since_start(const struct evidence *evidence, uint64_t time_us)
{
    return time_span(less_by(time_us, evidence->summary->launch->start_us));
}
