/* Takes each figure from the engine, or else from the trace, or else from the model's shape. */
#include "analyzer/diagnose/start_up.h"

#include <math.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/forecast/loading.h"

/* What the usual models take, for a part of the start-up that was never reached. */
enum {
    PATCH_BYTES = 42 << 10,
    TOKEN_PIXELS = 28 * 28,
    TOWER_BYTES = 1536 * MIB, /* of one whose images all have one size */
    TOKEN_WIDTHS = 24,        /* of the hidden state, at 16 bits, that a token takes in a layer */
    SAMPLED_LOGIT_BYTES = 16,
    SCORED_LOGIT_BYTES = 4,
    SCORED_TOKENS = 1024, /* whose log-probabilities a warm-up takes at once */
    USUAL_BATCH_TOKENS = 2048,
    USUAL_SEQUENCES = 256,
    BUFFER_BYTES = 384 * MIB,    /* for inputs and kernels, in PyTorch and outside it */
    ATTENTION_BYTES = 448 * MIB, /* of workspace, which is made after the profile */
    WINDOW_BYTES = 640 * MIB,    /* more, where some layers have a window */
    GRAPH_BYTES = 1024 * MIB,
    RANK_BYTES = 512 * MIB, /* for talking to the others */
};

#define USUAL_FRACTION 0.9
#define SURE_GAIN 0.95 /* of what a change should free */

bool start_up_applies(const struct evidence *evidence)
{
    return evidence->fraction_flag && evidence->context_flag &&
           evidence->engine->fraction_base == OF_TOTAL;
}

static double fact(const struct evidence *evidence, enum engine_fact which)
{
    return evidence->setup->observed.facts[which];
}

static double either(double first, double second)
{
    return first > 0 ? first : second;
}

static const struct stage_growth *stage_of(const struct evidence *evidence, enum stage stage)
{
    FOR_EACH (growth, evidence->gpu->stages.all)
        if (growth->stage == stage)
            return growth;
    return NULL;
}

static bool has_finished(const struct evidence *evidence, enum stage stage)
{
    return stage_of(evidence, stage) &&
           (!evidence->failure || (evidence->failure->label.stage != stage &&
                                   evidence->failure->label.stage != STAGE_LOAD));
}

static struct plan plan_in_force(const struct evidence *evidence, bool cache_grows)
{
    const struct launch_config *setup = evidence->setup;
    return (struct plan){either(budget_fraction(evidence), cache_grows ? 1 : USUAL_FRACTION),
                         launch_config_number(setup, ROLE_CACHE_BYTES),
                         (double)budget_context_tokens(evidence),
                         launch_config_number(setup, ROLE_BATCH_TOKENS),
                         launch_config_number(setup, ROLE_SEQUENCES),
                         .pixel_share = 1,
                         .spread = 1,
                         .profiles_images =
                             launch_config_state(setup, ROLE_SKIP_VISION_PROFILE) != SWITCH_ON,
                         .is_eager = launch_config_state(setup, ROLE_NO_GRAPHS) == SWITCH_ON};
}

static void measure_inputs(struct start_up *start_up)
{
    const struct evidence *evidence = start_up->evidence;
    const struct model *model = evidence->model;
    start_up->has_tower =
        model->vision_heads && launch_config_state(evidence->setup, ROLE_TEXT_ONLY) != SWITCH_ON;
    if (launch_config_state(evidence->setup, ROLE_TEXT_ONLY) == SWITCH_ON)
        return;
    double token_pixels =
        either((double)(model->patch_pixels * model->patches_a_token), TOKEN_PIXELS);
    start_up->image_pixels = either(
        fact(evidence, FACT_IMAGE_PIXELS),
        either(launch_config_number(evidence->setup, ROLE_MAX_PIXELS), (double)model->max_pixels));
    start_up->image_tokens = evidence->setup->observed.knows[FACT_IMAGE_TOKENS]
                                 ? fact(evidence, FACT_IMAGE_TOKENS)
                                 : start_up->image_pixels / token_pixels;
    start_up->video_tokens = fact(evidence, FACT_VIDEO_TOKENS);
}

/* A video that is longer than any image is cut off by the context, and not by the pixels. */
static double item_tokens(const struct start_up *start_up, const struct plan *plan)
{
    double video_tokens = start_up->video_tokens <= start_up->image_tokens
                              ? start_up->video_tokens * plan->pixel_share
                              : start_up->video_tokens;
    return fmax(start_up->image_tokens * plan->pixel_share, plan->ends_video ? 0 : video_tokens);
}

static double encoder_tokens(const struct start_up *start_up, const struct plan *plan)
{
    return fmax(item_tokens(start_up, plan), plan->batch_tokens);
}

static void guess_peaks(struct start_up *start_up, double guesses[PEAK_PART_COUNT])
{
    const struct model *model = start_up->evidence->model;
    double batch_tokens = either(start_up->now.batch_tokens, USUAL_BATCH_TOKENS);
    double patches = encoder_tokens(start_up, &start_up->now) * (double)model->patches_a_token;
    guesses[PEAK_TOWER] = !start_up->has_tower ? 0 : either(patches * PATCH_BYTES, TOWER_BYTES);
    guesses[PEAK_BATCH] = batch_tokens * (double)model->width * 2 * TOKEN_WIDTHS;
    guesses[PEAK_SAMPLER] = either(start_up->now.sequences, USUAL_SEQUENCES) *
                            (double)model->vocabulary * SAMPLED_LOGIT_BYTES;
    guesses[PEAK_WARM_UP] =
        start_up->cache_grows ? (double)model->vocabulary * SCORED_TOKENS * SCORED_LOGIT_BYTES : 0;
}

static void measure_peaks(struct start_up *start_up, const struct forecast *forecast)
{
    const struct evidence *evidence = start_up->evidence;
    const struct stages *stages = &evidence->gpu->stages;
    const struct stage_growth *warm_up = stage_of(evidence, STAGE_WARM_UP);
    double *peaks = start_up->peak_bytes, guesses[PEAK_PART_COUNT];
    guess_peaks(start_up, guesses);
    peaks[PEAK_TOWER] = (double)larger(stages->startup_peak_bytes[PHASE_VISION_ACTIVATIONS],
                                       stages->startup_peak_bytes[PHASE_AUDIO_ACTIVATIONS]);
    peaks[PEAK_BATCH] = (double)stages->profile_layers_bytes;
    peaks[PEAK_SAMPLER] = (double)stages->profile_logits_bytes;
    if (warm_up && start_up->cache_grows)
        peaks[PEAK_WARM_UP] = (double)warm_up->peak_phase_bytes[PHASE_LLM_ACTIVATIONS];
    for (enum peak_part part = 0; part < PEAK_PART_COUNT; part++)
        start_up->seen_peak_bytes[part] = (uint64_t)peaks[part];
    /* A warm-up that is hardly above the profile is the same work again. */
    if (peaks[PEAK_WARM_UP] > guesses[PEAK_WARM_UP]) {
        enum peak_part part = peaks[PEAK_BATCH] > peaks[PEAK_SAMPLER] ? PEAK_BATCH : PEAK_SAMPLER;
        if (2 * peaks[part] > peaks[PEAK_WARM_UP]) {
            peaks[part] = fmax(peaks[part], peaks[PEAK_WARM_UP]);
            peaks[PEAK_WARM_UP] = guesses[PEAK_WARM_UP];
        }
    }
    for (enum peak_part part = 0; part < PEAK_PART_COUNT; part++)
        if (!has_finished(evidence, part == PEAK_WARM_UP ? STAGE_WARM_UP : STAGE_PROFILE) ||
            (part == PEAK_TOWER && !start_up->now.profiles_images))
            peaks[part] = fmax(peaks[part], guesses[part]);

    enum phase phase = evidence_phase(evidence);
    if (!evidence->failure || !stage_is_start_up(evidence->failure->label.stage) ||
        !phase_is_activations(phase))
        return;
    enum peak_part part = phase == PHASE_VISION_ACTIVATIONS || phase == PHASE_AUDIO_ACTIVATIONS
                              ? PEAK_TOWER
                          : forecast_failed(forecast)->kind != NEED_LOGITS  ? PEAK_BATCH
                          : evidence->failure->label.stage == STAGE_PROFILE ? PEAK_SAMPLER
                                                                            : PEAK_WARM_UP;
    peaks[part] = fmax(peaks[part], (double)forecast->peak.bytes);
}

/* Embeddings, heads and towers are neither quantised nor offloaded. */
static void measure_weights(struct start_up *start_up, const struct forecast *forecast)
{
    const struct evidence *evidence = start_up->evidence;
    const struct model *model = evidence->model;
    const uint64_t *held = evidence->gpu->usage.phase_bytes;
    uint64_t coming_bytes = loading_current(evidence) ? forecast->peak.bytes : 0;
    double bytes = (double)(loading_held_bytes(evidence) + coming_bytes);
    double other_bytes =
        (double)(held[PHASE_VISION_WEIGHTS] + held[PHASE_AUDIO_WEIGHTS] +
                 loading_extra_bytes(evidence) + (loading_is_extra(evidence) ? coming_bytes : 0));
    double table_bytes = (double)model->table_bytes /
                         (double)larger(budget_ranks(evidence, ROLE_TENSOR_PARALLEL), 1);
    start_up->weights_bytes = bytes;
    start_up->layer_bytes = fmax(bytes - other_bytes - either(table_bytes, 0.15 * bytes), 0);
    start_up->fixed_bytes = bytes;
    if (loading_current(evidence))
        start_up->weights_doubt = (!loading_final_bytes(evidence) ? 0.3
                                   : model->is_estimate           ? 0.03
                                                                  : 0.01);
}

/* What the profile run makes, and buffers that hold a hidden state for each token of a batch. */
static bool follows_batch(const struct start_up *start_up, const struct holder *holder)
{
    uint64_t state_bytes =
        (uint64_t)start_up->now.batch_tokens * start_up->evidence->model->width * 2;
    return holder->label.phase == PHASE_WORKSPACE &&
           (holder->label.stage == STAGE_PROFILE ||
            (state_bytes && holder->bytes % state_bytes == 0));
}

static void measure_rest(struct start_up *start_up)
{
    const struct evidence *evidence = start_up->evidence;
    const uint64_t *held = evidence->gpu->usage.phase_bytes;
    FOR_EACH (holder, evidence->gpu->holders)
        if (follows_batch(start_up, holder))
            start_up->scratch_bytes += (double)holder->bytes;
    double failed_bytes =
        evidence_phase(evidence) == PHASE_WORKSPACE ? (double)evidence_failed_bytes(evidence) : 0;
    start_up->scratch_bytes += failed_bytes;
    if (!start_up->now.is_eager && start_up->cache_grows)
        start_up->graph_bytes =
            has_finished(evidence, STAGE_CAPTURE)
                ? (double)held[PHASE_CUDA_GRAPHS]
                : fmax(GRAPH_BYTES, 2 * (double)evidence_need_bytes(evidence, PHASE_CUDA_GRAPHS));
    start_up->fixed_bytes +=
        (double)(held[PHASE_WORKSPACE] + held[PHASE_COMMUNICATION] + held[PHASE_UNKNOWN]) +
        failed_bytes + start_up->graph_bytes;
    /* Kernels and libraries have taken memory of their own since the engine first looked. */
    double grown_bytes =
        (double)less_by(evidence->gpu->untracked_bytes, evidence->gpu->first_beyond_bytes);
    start_up->free_bytes += grown_bytes;
    start_up->fixed_bytes +=
        grown_bytes + (has_finished(evidence, STAGE_PROFILE) ? 0 : BUFFER_BYTES);
}

double start_up_peak_bytes(const struct start_up *start_up, const struct plan *plan,
                           enum peak_part part)
{
    const struct plan *now = &start_up->now;
    double bytes = start_up->peak_bytes[part], item = item_tokens(start_up, now);
    if (part == PEAK_BATCH && now->batch_tokens > 0)
        return bytes * plan->batch_tokens / now->batch_tokens;
    if (part == PEAK_SAMPLER && now->sequences > 0)
        return bytes * plan->sequences / now->sequences;
    if (part != PEAK_TOWER)
        return bytes;
    if (!plan->profiles_images)
        return 0;
    /* The profile takes as many of the largest items as the encoders' tokens hold. */
    double tokens = encoder_tokens(start_up, now);
    return item > 0
               ? bytes * fmin(encoder_tokens(start_up, plan) / (floor(tokens / item) * item), 1)
               : bytes;
}

static double peak_bytes(const struct start_up *start_up, const struct plan *plan)
{
    double bytes = 0;
    for (enum peak_part part = 0; part < PEAK_PART_COUNT; part++)
        bytes = fmax(bytes, start_up_peak_bytes(start_up, plan, part));
    return bytes;
}

/* An engine whose cache does not grow has left out its graphs, and whatever it makes later. */
static double ceiling_bytes(const struct start_up *start_up, const struct plan *plan)
{
    const struct engine *engine = start_up->evidence->engine;
    return start_up->free_bytes -
           (start_up->cache_grows
                ? fmax((double)(engine->margin_mib * MIB),
                       peak_bytes(start_up, plan) * (double)engine->margin_percent / 100)
                : 0.03 * (double)start_up->evidence->gpu->total_bytes);
}

double start_up_highest_fraction(const struct start_up *start_up, const struct plan *plan)
{
    double total_bytes = fmax((double)start_up->evidence->gpu->total_bytes, 1);
    return floor(100 * ceiling_bytes(start_up, plan) / total_bytes) / 100;
}

static double planned_weights_bytes(const struct start_up *start_up, const struct plan *plan)
{
    return (start_up->weights_bytes - (plan->quantises ? start_up->layer_bytes / 2 : 0)) /
           plan->spread;
}

static double left_bytes(const struct start_up *start_up, const struct plan *plan)
{
    const struct plan *now = &start_up->now;
    double budget_bytes = plan->fraction * (double)start_up->evidence->gpu->total_bytes;
    if (start_up->cache_grows || plan->cache_bytes > 0)
        budget_bytes =
            fmin(plan->cache_bytes > 0 ? INFINITY : budget_bytes, ceiling_bytes(start_up, plan));
    double weights_bytes = planned_weights_bytes(start_up, plan) - plan->offload_gib * (double)GIB;
    double batch_share = now->batch_tokens > 0 ? plan->batch_tokens / now->batch_tokens : 1;
    double freed_bytes =
        start_up->weights_bytes - weights_bytes + start_up->scratch_bytes * (1 - batch_share) +
        (plan->is_eager ? start_up->graph_bytes : 0) - (plan->spread > 1 ? RANK_BYTES : 0);
    return budget_bytes - (start_up->fixed_bytes - freed_bytes) - peak_bytes(start_up, plan);
}

double start_up_cache_bytes(const struct start_up *start_up, const struct plan *plan)
{
    double before = left_bytes(start_up, &start_up->now),
           gain = left_bytes(start_up, plan) - before;
    double bytes = before + (gain > 0 ? SURE_GAIN * gain : gain) - start_up->doubt_bytes -
                   start_up->weights_doubt * planned_weights_bytes(start_up, plan);
    return plan->cache_bytes > 0 ? fmin(bytes, plan->cache_bytes) : bytes;
}

uint64_t start_up_context_tokens(const struct start_up *start_up, const struct plan *plan)
{
    const struct evidence *evidence = start_up->evidence;
    double bytes = start_up_cache_bytes(start_up, plan);
    double ranks = (double)larger(budget_ranks(evidence, ROLE_TENSOR_PARALLEL), 1);
    /* No rank has less than one head of keys and values. */
    double shares = fmax(fmin(plan->spread, (double)evidence->model->kv_heads / ranks), 1);
    return bytes > 0 ? budget_fitting_tokens(evidence, (uint64_t)fmin(bytes * shares, 0x1p60)) : 0;
}

/* Before a growing cache is sized, the engine checks it against a budget with no margin. */
static void take_engines_word(struct start_up *start_up)
{
    const struct evidence *evidence = start_up->evidence;
    double available_bytes = fact(evidence, FACT_AVAILABLE_BYTES);
    if (!evidence->setup->observed.knows[FACT_AVAILABLE_BYTES] || !available_bytes ||
        start_up->now.cache_bytes > 0 || !has_finished(evidence, STAGE_PROFILE))
        return;
    struct start_up then = *start_up;
    if (!has_finished(evidence, STAGE_WARM_UP) || evidence->failure) {
        then.cache_grows = false;
        then.peak_bytes[PEAK_WARM_UP] = 0;
    }
    start_up->fixed_bytes += left_bytes(&then, &then.now) - available_bytes;
}

struct start_up start_up_of(const struct evidence *evidence, const struct forecast *forecast)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    bool grows = fact(evidence, FACT_CACHE_GROWS) > 0;
    struct start_up start_up = {evidence, plan_in_force(evidence, grows), grows,
                                .free_bytes = (double)(gpu->free_bytes + gpu->usage.held_bytes)};
    measure_inputs(&start_up);
    measure_weights(&start_up, forecast);
    measure_rest(&start_up);
    measure_peaks(&start_up, forecast);
    take_engines_word(&start_up);

    bool has_figures = has_finished(evidence, STAGE_PROFILE) &&
                       evidence->setup->observed.knows[FACT_AVAILABLE_BYTES];
    start_up.doubt_bytes =
        (double)gpu->total_bytes * (has_figures ? 0.002 : 0.01) + (double)evidence->spare_bytes;
    if (grows && !has_finished(evidence, STAGE_WARM_UP))
        start_up.doubt_bytes += ATTENTION_BYTES + (evidence->model->has_windows ? WINDOW_BYTES : 0);
    return start_up;
}
