/* Every estimate errs towards needing more, since a second failure costs more than a few layers. */
#include "analyzer/diagnose/remedies/layer_plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FLOAT_BYTES = 4,
    MLP_TOKEN_BYTES = 256 << 10,    /* of the buffer, where the vocabulary is small */
    SCRATCH_TOKEN_BYTES = 64 << 10, /* that kernels take from a pool */
    SLACK_BYTES = 128 << 20,
    PIPELINE_COPIES = 4,  /* of the inputs, which the engine makes wherever they fit */
    WINDOW_TOKENS = 4608, /* that a sliding window's cache has, over a server's slots */
    USUAL_CONTEXT = 8192,
    OLD_DEFAULT_CONTEXT = 4096,
};

double layout_cache_width(const struct launch_config *setup, enum role role)
{
    const char *type = launch_config_value(setup, role);
    const char *digit = type ? strpbrk(type, "0123456789") : NULL;
    double bits = digit ? strtod(digit, NULL) : 16;
    return (bits >= 16 ? bits : bits + (text_matches("*_1", type) ? 1 : 0.5)) / 16;
}

static double knob(const struct plan *plan, enum plan_knob which)
{
    return (double)plan->knobs[which];
}

static double need_of(const struct layout *layout, size_t index, enum phase phase)
{
    const struct gpu_snapshot *gpu = layout->gpus[index].gpu;
    return (double)(gpu == layout->evidence->gpu ? evidence_need_bytes(layout->evidence, phase)
                                                 : gpu->usage.phase_bytes[phase]);
}

/* As the engine deals: a layer goes to the GPU in whose share its start lies. */
struct hand {
    double layers;
    bool has_output;
};

static struct hand hand_of(const struct layout *layout, const struct plan *plan, size_t index)
{
    double before = 0, all = 0, count = knob(plan, PLAN_LAYERS);
    for (size_t i = 0; i < layout->gpu_count; i++) {
        before += i < index ? plan->shares[i] : 0;
        all += plan->shares[i];
    }
    double first = ceil(count * before / all - 1e-6),
           end = ceil(count * (before + plan->shares[index]) / all - 1e-6);
    bool has_output = end > first && end >= count;
    return (struct hand){end - first - has_output, has_output};
}

static bool is_whole(const struct layout *layout, const struct plan *plan)
{
    return plan->knobs[PLAN_LAYERS] > layout->evidence->model->layers;
}

/* A program's own settings are not seen, and llama-cpp-python has no flash attention by default. */
static bool may_write_matrix(const struct launch_config *setup)
{
    return !setup->takes_flags || launch_config_state(setup, ROLE_FLASH_ATTENTION) != SWITCH_ON;
}

/* The batch's logits, and its mask over the context at 32 bits and at 16. */
static double buffer_bytes(const struct layout *layout, const struct plan *plan, size_t index)
{
    const struct model *model = layout->evidence->model;
    double batch = fmin(knob(plan, PLAN_BATCH), knob(plan, PLAN_CONTEXT));
    double mask_bytes = batch * knob(plan, PLAN_CONTEXT) * FLOAT_BYTES;
    double copies = layout->gpu_count > 1 && is_whole(layout, plan) ? PIPELINE_COPIES : 1;
    bool has_logits = hand_of(layout, plan, index).has_output || !plan->knobs[PLAN_LAYERS];
    double step_bytes =
        1.1 * batch * fmax(has_logits * (double)model->vocabulary * FLOAT_BYTES, MLP_TOKEN_BYTES);
    if (may_write_matrix(layout->evidence->setup))
        return fmax(step_bytes, 1.05 * (double)model->heads * mask_bytes) + copies * mask_bytes;
    return step_bytes + (index ? copies / 2 : copies + 0.5) * mask_bytes;
}

static double spare_bytes(const struct layout *layout, const struct plan *plan, size_t index)
{
    struct hand hand = hand_of(layout, plan, index);
    double wide_cache_bytes = layout->token_bytes * knob(plan, PLAN_CONTEXT) + layout->window_bytes;
    double layer_bytes = layout->layer_bytes + plan->cache_width * wide_cache_bytes;
    double bytes = hand.layers * layer_bytes + hand.has_output * layout->output_bytes;
    if (bytes > 0 || !index)
        bytes += layout->buffer_factor * buffer_bytes(layout, plan, index) + SLACK_BYTES +
                 knob(plan, PLAN_BATCH) * SCRATCH_TOKEN_BYTES +
                 (plan->cache_width < 1 ? wide_cache_bytes : 0); /* a kernel widens one layer's */
    /* The first GPU borrows the CPU's layers for a prompt, one at a time. */
    if (!index && !is_whole(layout, plan))
        bytes += plan->knobs[PLAN_LAYERS] ? layer_bytes : fmax(layer_bytes, layout->output_bytes);
    if (!index && plan->has_vision)
        bytes += layout->vision_bytes;
    return layout->gpus[index].room_bytes - bytes;
}

bool layout_fits(const struct layout *layout, const struct plan *plan)
{
    for (size_t i = 0; i < layout->gpu_count; i++)
        if (spare_bytes(layout, plan, i) < 0)
            return false;
    return true;
}

static double least_spare_bytes(const struct layout *layout, const struct plan *plan)
{
    double least = INFINITY;
    for (size_t i = 0; i < layout->gpu_count; i++)
        least = fmin(least, spare_bytes(layout, plan, i));
    return least;
}

void layout_deal_evenly(const struct layout *layout, struct plan *plan)
{
    const struct plan dealt = *plan;
    for (size_t i = 0; i < layout->gpu_count; i++) {
        struct hand hand = hand_of(layout, &dealt, i);
        plan->shares[i] = hand.layers + hand.has_output;
    }
    for (uint64_t moves = 0; moves < plan->knobs[PLAN_LAYERS]; moves++) {
        size_t fullest = 0, emptiest = 0;
        for (size_t i = 0; i < layout->gpu_count; i++) {
            double bytes = spare_bytes(layout, plan, i);
            fullest = bytes < spare_bytes(layout, plan, fullest) ? i : fullest;
            emptiest = bytes > spare_bytes(layout, plan, emptiest) ? i : emptiest;
        }
        struct plan moved = *plan;
        moved.shares[fullest]--;
        moved.shares[emptiest]++;
        if (plan->shares[fullest] < 1 ||
            least_spare_bytes(layout, &moved) < least_spare_bytes(layout, plan))
            return;
        *plan = moved;
    }
}

static int by_ordinal(const void *left, const void *right)
{
    const struct layout_gpu *a = left, *b = right;
    return COMPARE(a->gpu->gpu->ordinal, b->gpu->gpu->ordinal);
}

/* With no split given, the shares are what was free. GPUs get their weights in order. */
static void find_gpus(struct layout *layout)
{
    const struct evidence *evidence = layout->evidence;
    const char *split = launch_config_value(evidence->setup, ROLE_LAYER_SPLIT);
    bool are_more_to_come = evidence_phase(evidence) == PHASE_LLM_WEIGHTS &&
                            !launch_config_obstacle(evidence->setup, ROLE_LAYER_SPLIT);
    for (size_t i = 0; i < smaller(evidence->gpu_count, PLAN_MAX_GPUS); i++) {
        const struct gpu_snapshot *gpu = &evidence->gpus[i];
        if (gpu == evidence->gpu || usage_weights(&gpu->usage) || split || are_more_to_come)
            layout->gpus[layout->gpu_count++].gpu = gpu;
    }
    qsort(layout->gpus, layout->gpu_count, sizeof *layout->gpus, by_ordinal);
    double given[PLAN_MAX_GPUS], sum = 0;
    for (size_t i = 0; i < layout->gpu_count; i++) {
        static const enum phase counted[] = {PHASE_LLM_WEIGHTS,     PHASE_KV_CACHE,
                                             PHASE_LLM_ACTIVATIONS, PHASE_WORKSPACE,
                                             PHASE_VISION_WEIGHTS,  PHASE_VISION_ACTIVATIONS};
        const struct gpu_snapshot *gpu = layout->gpus[i].gpu;
        layout->gpus[i].room_bytes = (double)gpu->free_bytes;
        for (size_t j = 0; j < COUNT(counted); j++)
            layout->gpus[i].room_bytes += (double)gpu->usage.phase_bytes[counted[j]];
        layout->now.shares[i] = fmax(layout->gpus[i].room_bytes, 1);
        char *rest = "";
        given[i] = split ? fmin(fmax(strtod(split, &rest), 0), 1e9) : 0;
        split = rest + strspn(rest, ",/");
        sum += given[i];
    }
    if (sum > 0)
        memcpy(layout->now.shares, given, layout->gpu_count * sizeof *given);
}

/* The output layer is kept at 6 bits or more, even where the others have fewer. */
static void learn_weights(struct layout *layout)
{
    const struct evidence *evidence = layout->evidence;
    const struct model *model = evidence->model;
    double layers = (double)model->layers, hidden = (double)model->width;
    double file_bytes = (double)less_by(model->weight_bytes, model->projector_bytes);
    double table = (double)model->vocabulary * hidden, seen_bytes = 0;
    double width = file_bytes / fmax(12 * layers * hidden * hidden + 2 * table, 1);
    for (size_t i = 0; i < layout->gpu_count; i++)
        seen_bytes += need_of(layout, i, PHASE_LLM_WEIGHTS);
    layout->output_bytes = fmin(table * fmin(fmax(width, 0.82), 2), file_bytes / 3);
    layout->layer_bytes = (file_bytes - 1.5 * layout->output_bytes) / layers;

    double count = launch_config_number(evidence->setup, ROLE_GPU_LAYERS);
    bool are_all_seen = layout->gpu_count == 1 || evidence_phase(evidence) != PHASE_LLM_WEIGHTS;
    if (count < 1 && !evidence->setup->takes_flags && are_all_seen)
        count = ceil(1.05 * seen_bytes / layout->layer_bytes);
    layout->now.knobs[PLAN_LAYERS] = (uint64_t)(count >= 1 ? fmin(count, layers + 1) : layers + 1);

    double seen_layer_bytes = 0;
    for (size_t i = 0; i < layout->gpu_count; i++) {
        struct hand hand = hand_of(layout, &layout->now, i);
        double bytes =
            need_of(layout, i, PHASE_LLM_WEIGHTS) - hand.has_output * layout->output_bytes;
        seen_layer_bytes = fmax(seen_layer_bytes, hand.layers > 0 ? bytes / hand.layers : 0);
    }
    if (seen_layer_bytes > 0)
        layout->layer_bytes = seen_layer_bytes;
}

/* A cache that is smaller than the shape suggests leaves out layers with a sliding window. */
static void learn_cache(struct layout *layout)
{
    const struct launch_config *setup = layout->evidence->setup;
    const struct model *model = layout->evidence->model;
    struct plan *now = &layout->now;
    now->cache_width = (layout_cache_width(setup, ROLE_NARROW_KEYS) +
                        layout_cache_width(setup, ROLE_NARROW_VALUES)) /
                       2;
    double shaped_bytes = fmax((double)model->kv_token_bytes / (double)model->layers, 1);
    double seen_bytes = 0, tokens = launch_config_number(setup, ROLE_CONTEXT_TOKENS);
    for (size_t i = 0; i < layout->gpu_count; i++)
        seen_bytes = fmax(seen_bytes, need_of(layout, i, PHASE_KV_CACHE) / now->cache_width /
                                          fmax(hand_of(layout, now, i).layers, 1));
    layout->is_context_known = tokens >= 1;
    if (tokens < 1)
        tokens = seen_bytes > 0 ? seen_bytes / shaped_bytes : USUAL_CONTEXT;
    if (!layout->is_context_known && setup->takes_flags && !setup->has_fitted &&
        seen_bytes / shaped_bytes > OLD_DEFAULT_CONTEXT && model->max_tokens) {
        tokens = (double)model->max_tokens;
        layout->is_context_known = true;
    }
    now->knobs[PLAN_CONTEXT] = (uint64_t)fmin(fmax(round(tokens), 1), 1 << 30);
    layout->token_bytes = seen_bytes > 0 ? seen_bytes / knob(now, PLAN_CONTEXT) : shaped_bytes;
    if (layout->token_bytes < 0.9 * shaped_bytes)
        layout->window_bytes = fmin((shaped_bytes - layout->token_bytes) * WINDOW_TOKENS,
                                    layout->gpus[0].room_bytes / 10 / (double)model->layers);
}

static void learn_work(struct layout *layout)
{
    const struct evidence *evidence = layout->evidence;
    double batch = launch_config_number(evidence->setup, ROLE_BUFFER_TOKENS);
    layout->now.knobs[PLAN_BATCH] = (uint64_t)fmax(
        batch >= 1 ? batch : launch_config_default(evidence->setup, ROLE_BUFFER_TOKENS), 1);
    layout->buffer_factor = 1;
    for (size_t i = 0; i < layout->gpu_count; i++)
        layout->buffer_factor =
            fmax(layout->buffer_factor,
                 need_of(layout, i, PHASE_LLM_ACTIVATIONS) / buffer_bytes(layout, &layout->now, i));

    /* An image may be twice the warm-up's, and kernels want half as much again. */
    double weights_bytes =
        fmax((double)evidence->model->projector_bytes, need_of(layout, 0, PHASE_VISION_WEIGHTS));
    layout->vision_bytes = weights_bytes + fmax(0.6 * weights_bytes,
                                                1.6 * need_of(layout, 0, PHASE_VISION_ACTIVATIONS));
    layout->now.has_vision =
        weights_bytes > 0 && !launch_config_value(evidence->setup, ROLE_VISION_ON_CPU);
}

bool layout_learn(const struct evidence *evidence, struct layout *layout)
{
    const struct model *model = evidence->model;
    *layout = (struct layout){.evidence = evidence};
    if (!launch_config_setting(evidence->setup, ROLE_BUFFER_TOKENS) || !evidence->failure ||
        !model->layers || model->weight_bytes <= model->projector_bytes ||
        evidence->gpu_count > PLAN_MAX_GPUS)
        return false;
    find_gpus(layout);
    learn_weights(layout);
    learn_cache(layout);
    learn_work(layout);

    /* It did fail, so whatever these sums miss is taken to stay. */
    double lacking_bytes = (double)(evidence_shortfall_bytes(evidence) + SLACK_BYTES);
    for (size_t i = 0; i < layout->gpu_count; i++)
        if (layout->gpus[i].gpu == evidence->gpu)
            layout->gpus[i].room_bytes -=
                fmax(spare_bytes(layout, &layout->now, i) + lacking_bytes, 0);
    return true;
}
