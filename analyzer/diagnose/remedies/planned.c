/* Lowers the remedy's own setting, and others only where that is not enough. */
#include "analyzer/diagnose/remedies/planned.h"

#include <math.h>

#include "analyzer/diagnose/remedies/layer_plan.h"
#include "analyzer/diagnose/remedies/verify.h"

#define NARROW_WIDTH (8.5 / 16)

static const struct {
    enum role role;
    uint64_t step, floor; /* some models want a whole image in one batch */
    enum change_kind kind;
} knobs[PLAN_KNOB_COUNT] = {
    [PLAN_BATCH] = {ROLE_BUFFER_TOKENS, 64, 256, CHANGE_SCALE_BATCH},
    [PLAN_CONTEXT] = {ROLE_CONTEXT_TOKENS, 256, 4096, CHANGE_SCALE_CACHE},
    [PLAN_LAYERS] = {ROLE_GPU_LAYERS, 1, 0, CHANGE_OFFLOAD_WEIGHTS},
};

/* Leaves the knob at its highest value that fits, or else at its floor. */
static bool lower(const struct layout *layout, struct plan *plan, enum plan_knob knob)
{
    uint64_t *value = &plan->knobs[knob], now = layout->now.knobs[knob], step = knobs[knob].step;
    *value = now;
    if (layout_fits(layout, plan) || now <= knobs[knob].floor)
        return layout_fits(layout, plan);
    uint64_t fits = knobs[knob].floor / step, fails = (now + step - 1) / step;
    while (fails - fits > 1) {
        *value = (fits + fails) / 2 * step;
        *(layout_fits(layout, plan) ? &fits : &fails) = *value / step;
    }
    *value = fits * step;
    return layout_fits(layout, plan);
}

/* Layers on the CPU cost the most, so before any go the others are at their floors. */
static bool search(const struct layout *layout, struct plan *plan, enum plan_knob lead)
{
    uint64_t usual_batch =
        (uint64_t)launch_config_default(layout->evidence->setup, ROLE_BUFFER_TOKENS);
    *plan = layout->now;
    if (lower(layout, plan, lead) && plan->knobs[lead])
        return true;
    for (;; plan->has_vision = false) {
        plan->knobs[PLAN_LAYERS] = layout->now.knobs[PLAN_LAYERS];
        plan->knobs[PLAN_BATCH] = smaller(layout->now.knobs[PLAN_BATCH], usual_batch);
        if (lower(layout, plan, PLAN_CONTEXT) ||
            (lower(layout, plan, PLAN_LAYERS) && plan->knobs[PLAN_LAYERS]))
            return true;
        if (!plan->has_vision || !engine_can_change(layout->evidence->setup, ROLE_VISION_ON_CPU))
            return layout_fits(layout, plan);
    }
}

static const char *effect_of(const struct layout *layout, enum plan_knob knob)
{
    unsigned long long now = layout->now.knobs[knob];
    if (knob == PLAN_LAYERS)
        return format("runs all but that many of the %llu layers on the CPU, which is much slower",
                      (unsigned long long)layout->evidence->model->layers + 1);
    if (knob == PLAN_BATCH)
        return "makes the compute buffer smaller, and long prompts take longer";
    return format("makes the KV cache smaller, and prompts must be shorter%s",
                  layout->is_context_known ? format(" (now %llu tokens)", now) : "");
}

static const char *joined(const char *first, const char *second)
{
    return *first ? format("%s; it %s", first, second) : second;
}

/* Left to itself, the engine would take the model's own context, or fill the room that is made. */
static bool must_state_context(const struct layout *layout)
{
    return !layout->is_context_known && layout->evidence->setup->takes_flags;
}

static bool give_lower(struct advice *advice, const struct layout *layout, enum plan_knob lead)
{
    struct plan plan;
    if (!search(layout, &plan, lead))
        return false;
    const char *effect = "";
    struct change change = {0};
    for (int i = 0; i < PLAN_KNOB_COUNT; i++) {
        enum plan_knob knob = (lead + i) % PLAN_KNOB_COUNT;
        double share = (double)plan.knobs[knob] / (double)layout->now.knobs[knob];
        if (share >= 1 && !(knob == PLAN_CONTEXT && must_state_context(layout)))
            continue;
        if (!advice_set_count(advice, knobs[knob].role, plan.knobs[knob]))
            return false;
        if (share < 1 && !*effect)
            change = estimated(knobs[knob].kind, verify_rounded(share));
        effect = share < 1 ? joined(effect, effect_of(layout, knob)) : effect;
    }
    if (plan.has_vision != layout->now.has_vision && advice_set(advice, ROLE_VISION_ON_CPU, NULL))
        effect = joined(effect, "keeps the vision model on the CPU");
    advice_end(advice, effect);
    advice->fix.change = change;
    return true;
}

static bool give_split(struct advice *advice, const struct layout *layout)
{
    struct plan plan = layout->now;
    layout_deal_evenly(layout, &plan);
    const char *shares = "";
    for (size_t i = 0; i < layout->gpu_count; i++) {
        if (layout->gpus[i].gpu->gpu->ordinal != i) /* the list names none */
            return false;
        shares = format("%s%s%.0f", shares, i ? "," : "", plan.shares[i]);
    }
    return layout_fits(layout, &plan) && advice_set(advice, ROLE_LAYER_SPLIT, shares) &&
           (!must_state_context(layout) ||
            advice_set_count(advice, ROLE_CONTEXT_TOKENS, plan.knobs[PLAN_CONTEXT])) &&
           ADVISE(advice, "puts that many layers on each GPU, and costs nothing");
}

/* A part of the cache that is narrower already stays so. */
static bool give_narrow(struct advice *advice, const struct layout *layout)
{
    static const enum role roles[] = {ROLE_NARROW_KEYS, ROLE_NARROW_VALUES};
    const struct launch_config *setup = advice->evidence->setup;
    struct plan plan = layout ? layout->now : (struct plan){0};
    double before = 0;
    plan.cache_width = 0;
    for (size_t i = 0; i < COUNT(roles); i++) {
        double width = layout_cache_width(setup, roles[i]);
        if (width > NARROW_WIDTH && !advice_set(advice, roles[i], NULL))
            return false;
        before += width / 2;
        plan.cache_width += fmin(width, NARROW_WIDTH) / 2;
    }
    double share = plan.cache_width / before;
    if (share >= 1 || (layout && !layout_fits(layout, &plan)))
        return false;
    ADVISE(advice, "cuts the cache to %.0f%%, at a small cost in quality", 100 * share);
    advice->fix.change = estimated(CHANGE_SCALE_CACHE, verify_rounded(share));
    return true;
}

/* The engine leaves this much beside the language model, and the vision model must fit in it. What
 * was free already counts, or no layer would move. */
static bool leave_spare(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    const uint64_t *held = evidence->gpu->usage.phase_bytes;
    double bytes = (double)evidence->gpu->free_bytes + advice->amount;
    double beside_bytes = (double)(held[PHASE_VISION_WEIGHTS] + held[PHASE_VISION_ACTIVATIONS] +
                                   held[PHASE_WORKSPACE]);
    double now_mib = fmax(launch_config_number(evidence->setup, ROLE_SPARE_MIB),
                          launch_config_default(evidence->setup, ROLE_SPARE_MIB));
    double mib = fmax(bytes + beside_bytes, now_mib * MIB + advice->amount) / MIB;
    if (mib * MIB >= (double)evidence_capacity_bytes(evidence) ||
        (!advice_set_count(advice, ROLE_SPARE_MIB, (uint64_t)ceil(mib / 64) * 64) &&
         !advice_set_count(
             advice, ROLE_SPARE_BYTES,
             (uint64_t)(bytes + launch_config_number(evidence->setup, ROLE_SPARE_BYTES)))))
        return false;
    ADVISE(advice, "leaves %s more free, with a shorter context or more layers on the CPU",
           BYTES((uint64_t)advice->amount));
    advice->fix.change = estimated(CHANGE_OFFLOAD_WEIGHTS, 0);
    return true;
}

/* Such an engine would fill with layers whatever room another fix made. */
static bool places_layers_itself(const struct launch_config *setup)
{
    if (!launch_config_setting(setup, ROLE_GPU_LAYERS))
        return launch_config_setting(setup, ROLE_SPARE_MIB) ||
               launch_config_setting(setup, ROLE_SPARE_BYTES);
    const char *layers = launch_config_value(setup, ROLE_GPU_LAYERS);
    return setup->has_fitted && (!layers || text_matches("auto|-1", layers)) &&
           !launch_config_value(setup, ROLE_LAYER_SPLIT);
}

bool planned_decides(struct advice *advice, bool *is_given)
{
    const struct evidence *evidence = advice->evidence;
    enum remedy remedy = advice->remedy;
    struct layout layout;
    bool is_itself = places_layers_itself(evidence->setup);
    bool is_known = !is_itself && layout_learn(evidence, &layout);
    bool is_for_cache = evidence_phase(evidence) == PHASE_KV_CACHE;
    if (remedy == NARROW_CACHE)
        *is_given = give_narrow(advice, is_known ? &layout : NULL);
    else if (remedy == EVEN_SPLIT)
        *is_given = is_known && give_split(advice, &layout);
    else if (is_itself && (remedy == OFFLOAD_WEIGHTS || (remedy == SHRINK_CACHE && !is_for_cache)))
        return *is_given = leave_spare(advice);
    else if (is_known && remedy == SHRINK_CACHE)
        *is_given = give_lower(advice, &layout, PLAN_CONTEXT);
    else if (is_known && remedy == SMALLER_BATCH)
        *is_given = give_lower(advice, &layout, PLAN_BATCH);
    else if (is_known && remedy == OFFLOAD_WEIGHTS)
        *is_given = give_lower(advice, &layout, PLAN_LAYERS);
    else
        return false;
    return true;
}
