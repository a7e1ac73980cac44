/* Measures the GPU at the moment of a diagnosis. */
#include "analyzer/diagnose/evidence.h"

#include "analyzer/base/times.h"
#include "analyzer/measure/stack_names.h"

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

static uint64_t request_bytes(const struct evidence *evidence)
{
    return evidence->failure ? smaller(evidence->failure->bytes, RECORD_MAX_BYTES) : 0;
}

uint64_t evidence_need_bytes(const struct evidence *evidence, enum phase phase)
{
    return evidence->gpu->usage.phase_bytes[phase] +
           (evidence_phase(evidence) == phase ? request_bytes(evidence) : 0);
}

static uint64_t usable_free_bytes(const struct evidence *evidence)
{
    if (!evidence->failure || evidence->failure->has_failed_call || !evidence->engine->reserve_mib)
        return evidence->gpu->free_bytes;
    return smaller(less_by(evidence->gpu->free_bytes, evidence->engine->reserve_mib * MIB),
                   request_bytes(evidence));
}

uint64_t evidence_shortfall_bytes(const struct evidence *evidence)
{
    return less_by(request_bytes(evidence), usable_free_bytes(evidence));
}

bool evidence_is_full(const struct evidence *evidence)
{
    /* PyTorch rounds a request up to a segment, and the driver keeps a little back. */
    const uint64_t slack_bytes = 64 * MIB, context_bytes = 768 * MIB;
    const struct failure *failure = evidence->failure;
    if (!failure || !evidence->gpu->is_total_known || memory_is_on_host(failure->memory) ||
        failure->memory == VLMT_ADDRESSES)
        return false;
    if (!failure->bytes)
        return evidence->gpu->is_free_measured && evidence->gpu->free_bytes < context_bytes;
    return less_by(usable_free_bytes(evidence), slack_bytes) < failure->bytes;
}

uint64_t evidence_capacity_bytes(const struct evidence *evidence)
{
    return usable_free_bytes(evidence) + evidence->gpu->usage.held_bytes;
}

/* A cache that grows inside the forward pass was not set aside, and no fraction controls it. */
static bool is_set_aside(const struct replay_process *process, uint32_t stack, struct label label)
{
    const struct catalog *catalog = &process->ledger->catalog;
    if (label.phase != PHASE_KV_CACHE || label.stage == STAGE_SERVE)
        return false;
    for (; stack && label.stage == STAGE_OTHER; stack = catalog_stack(catalog, stack)->caller)
        if (phase_is_activations(catalog_label(catalog, stack).phase))
            return false;
    return true;
}

static uint64_t held_cache_bytes(const struct evidence *evidence)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, evidence->gpu->holders)
        bytes += is_set_aside(holder->process, holder->stack, holder->label) ? holder->bytes : 0;
    return bytes;
}

uint64_t evidence_cache_bytes(const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    return held_cache_bytes(evidence) +
           (failure && is_set_aside(failure->process, failure->stack, failure->label)
                ? request_bytes(evidence)
                : 0);
}

uint64_t evidence_headroom_bytes(const struct evidence *evidence)
{
    return less_by(evidence_capacity_bytes(evidence),
                   usage_weights(&evidence->gpu->usage) + held_cache_bytes(evidence));
}

/* A context takes about 500 MiB. With an engine's kernels it grows, the more on a large GPU. */
uint64_t evidence_context_bytes(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes =
        larger(smaller(1536 * MIB + gpu->total_bytes / 40, gpu->total_bytes / 4), 640 * MIB);
    return bytes + less_by(gpu->process_count, 1) * 640 * MIB;
}

bool holder_is_in_layer(const struct holder *holder)
{
    return stack_mentions(holder->process, holder->stack,
                          "*Layer|*Block|layer|*_layer|*_layer_*|layer_*", SIZE_MAX);
}

bool holder_is_piled_up(const struct holder *holder, const struct gpu_snapshot *gpu)
{
    const uint64_t most_layers = 256;
    enum phase phase = holder->label.phase;
    const struct pass *pass = &gpu->passes.latest[phase];
    bool is_vague = phase == PHASE_UNKNOWN && holder->label.stage == STAGE_OTHER;
    bool is_slow = holder->label.stage == STAGE_SERVE &&
                   holder->last.time_us - holder->first.time_us > 60 * SECOND_US;
    if (phase_is_weights(phase) || stage_is_start_up(holder->label.stage) || holder->count < 8 ||
        (!is_slow && __builtin_popcountll(holder->waves) < (is_vague ? 12 : 7)))
        return false;
    if (pass->is_marked_off)
        return !pass->start_step || holder->first.step < pass->start_step;
    /* One pass keeps something from every layer. A leak there keeps, say, the last layer's. */
    return holder->count > most_layers ||
           passes_allocation_count(&gpu->passes, holder->process, holder->stack) >=
               8 * holder->count ||
           (phase != PHASE_KV_CACHE && !holder_is_in_layer(holder));
}

uint64_t evidence_piled_bytes(const struct evidence *evidence, enum phase phase)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, evidence->gpu->holders)
        if ((phase == PHASE_COUNT || holder->label.phase == phase) &&
            holder_is_piled_up(holder, evidence->gpu))
            bytes += holder->bytes;
    return bytes;
}

/* If this line of the model ran before, its request then and now scale that run's peak. If not, a
 * layer is taken to hold a few tensors of this size at once. An engine without tensors asks for
 * its whole buffer in one call. */
static uint64_t estimate_peak(const struct evidence *evidence, enum phase phase,
                              const struct spike *spike)
{
    const struct failure *failure = evidence->failure;
    if (!failure || failure->label.phase != phase || !failure->process->ledger->counts.tensors)
        return spike->need_bytes;
    uint64_t earlier_bytes =
        passes_earlier_size(&evidence->gpu->passes, failure->process, failure->stack);
    double scaled = earlier_bytes
                        ? (double)spike->survived_bytes * (double)request_bytes(evidence) /
                              (double)earlier_bytes
                        : 1.5 * (double)spike->held_bytes + 3.0 * (double)request_bytes(evidence);
    return larger(spike->need_bytes,
                  scaled < (double)RECORD_MAX_BYTES ? (uint64_t)scaled : RECORD_MAX_BYTES);
}

struct spike evidence_spike(const struct evidence *evidence, enum phase phase)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t piled_bytes = evidence_piled_bytes(evidence, phase);
    bool is_starting = evidence->failure && evidence->failure->label.stage <= STAGE_PROFILE &&
                       stage_is_start_up(evidence->failure->label.stage);
    struct spike spike = {.held_bytes = less_by(gpu->usage.phase_bytes[phase], piled_bytes),
                          .need_bytes = less_by(evidence_need_bytes(evidence, phase), piled_bytes),
                          .startup_bytes = is_starting ? 0 : gpu->stages.startup_peak_bytes[phase],
                          .survived_bytes = gpu->passes.latest[phase].survived_bytes};
    spike.room_bytes = spike.held_bytes + usable_free_bytes(evidence);
    spike.peak_bytes = estimate_peak(evidence, phase, &spike);

    /* An allocator wastes a share of the peak, and kernels want scratch memory beside it. */
    bool has_tensors = evidence->failure && evidence->failure->process->ledger->counts.tensors;
    uint64_t margin_bytes =
        spike.peak_bytes / (has_tensors ? 4 : 8) + smaller(128 * MIB, gpu->total_bytes / 100);
    spike.missing_bytes =
        larger(less_by(spike.peak_bytes, spike.room_bytes), evidence_shortfall_bytes(evidence)) +
        margin_bytes;
    return spike;
}

static uint64_t root_of(uint64_t square)
{
    return (uint64_t)(__builtin_sqrt((double)square) + 0.5);
}

static uint64_t known_heads(const struct evidence *evidence)
{
    return evidence_phase(evidence) == PHASE_VISION_ACTIVATIONS ? evidence->model->vision_heads
                                                                : evidence->model->heads;
}

/* Returns the rows, if the request is heads x rows x rows elements to within PyTorch's rounding. */
static uint64_t exact_rows(const struct evidence *evidence)
{
    static const uint64_t usual_heads[] = {16, 32, 28, 12, 8, 40, 64, 25, 24, 14, 4, 1};
    uint64_t bytes = request_bytes(evidence), known = known_heads(evidence);
    for (size_t i = 0; i <= COUNT(usual_heads); i++) {
        uint64_t heads = i ? usual_heads[i - 1] : known;
        if (known && heads != 1 && known % heads) /* a rank has its share, and a mask has one */
            continue;
        for (uint64_t width = 4; width; width /= 2) {
            uint64_t cell_bytes = width * heads;
            uint64_t rows = cell_bytes ? root_of(bytes / cell_bytes) : 0;
            if (rows >= 1024 && bytes >= rows * rows * cell_bytes &&
                bytes - rows * rows * cell_bytes < 512)
                return rows;
        }
    }
    return 0;
}

bool evidence_is_quadratic(const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    enum phase phase = evidence_phase(evidence);
    if (!failure || !(phase_is_activations(phase) || phase == PHASE_UNKNOWN) ||
        percent_of_gpu(failure->bytes, evidence->gpu) < 5)
        return false;
    if (stack_mentions(failure->process, failure->stack, "*ttention*|*attn*|*Attn*|*softmax*", 4) &&
        !stack_mentions(failure->process, failure->stack, "*Linear*|*Norm|*rotary*", 2) &&
        exact_rows(evidence))
        return true;
    /* In one buffer for a whole graph, nothing else grows to many times the encoder's weights. */
    uint64_t weights_bytes = evidence->gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    bool lacks_flash = launch_config_state(evidence->setup, ROLE_FLASH_ATTENTION) == SWITCH_OFF;
    return phase == PHASE_VISION_ACTIVATIONS && !failure->process->ledger->counts.tensors &&
           weights_bytes &&
           (failure->bytes > 16 * weights_bytes || (lacks_flash && failure->bytes > weights_bytes));
}

uint64_t evidence_matrix_rows(const struct evidence *evidence)
{
    uint64_t rows = exact_rows(evidence), heads = known_heads(evidence);
    return rows ? rows : root_of(request_bytes(evidence) / 4 / (heads ? heads : 16));
}

bool evidence_is_converting(const struct evidence *evidence)
{
    return stack_mentions(
        evidence->failure->process, evidence->failure->stack,
        "*quantiz*|*quantis*|*_quant|*repack*|*weights_after_loading|*process_weight*", 8);
}

double evidence_requested_fraction(const struct evidence *evidence)
{
    double fraction = launch_config_number(evidence->setup, ROLE_MEMORY_FRACTION);
    return fraction <= 1 ? fraction : 0;
}

double evidence_fraction_base_bytes(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    switch (evidence->engine->fraction_base) {
    case OF_FREE_BEFORE_WEIGHTS:
        return (double)less_by(gpu->total_bytes, gpu->first_beyond_bytes);
    case OF_FREE_AFTER_WEIGHTS:
        return (double)(gpu->stages.sizing_free_bytes
                            ? gpu->stages.sizing_free_bytes
                            : evidence_headroom_bytes(evidence) + held_cache_bytes(evidence));
    default:
        return (double)gpu->total_bytes;
    }
}

double evidence_inferred_fraction(const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t cache_bytes = held_cache_bytes(evidence), before_bytes = usage_weights(&gpu->usage);
    double base_bytes = evidence_fraction_base_bytes(evidence);
    if (!evidence->fraction_flag || !cache_bytes || evidence_phase(evidence) == PHASE_KV_CACHE ||
        base_bytes < 1)
        return 0;
    FOR_EACH (growth, gpu->stages.all)
        if (growth->stage == STAGE_PROFILE && evidence->engine->fraction_base == OF_TOTAL)
            keep_larger(&before_bytes,
                        less_by(growth->peak_bytes, growth->peak_phase_bytes[PHASE_KV_CACHE]));
    double fraction =
        (double)(cache_bytes +
                 (evidence->engine->fraction_base == OF_FREE_AFTER_WEIGHTS ? 0 : before_bytes)) /
        base_bytes;
    return fraction < 1 ? fraction : 1;
}

uint64_t evidence_token_bytes(const struct evidence *evidence)
{
    const char *type = launch_config_requested(evidence->setup, ROLE_CACHE_TYPE);
    uint64_t ranks = (uint64_t)launch_config_number(evidence->setup, ROLE_TENSOR_PARALLEL);
    uint64_t shares =
        larger(1, smaller(ranks ? ranks : evidence->gpu_count, evidence->model->kv_heads));
    return evidence->model->kv_token_bytes / shares / (type && text_matches("fp8*", type) ? 2 : 1);
}

uint64_t evidence_context_tokens(const struct evidence *evidence)
{
    uint64_t tokens = evidence->context_flag
                          ? (uint64_t)launch_config_number(evidence->setup, ROLE_CONTEXT_TOKENS)
                          : 0;
    return smaller(tokens ? tokens : evidence->model->max_tokens, 1 << 27);
}
