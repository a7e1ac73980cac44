/* Tries one costly change at a time. Beside it go only as many cheap ones as it takes. */
#include "analyzer/diagnose/remedies/replan.h"

#include <math.h>
#include <string.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/diagnose/remedies/advice.h"
#include "analyzer/diagnose/remedies/more_gpus.h"
#include "analyzer/diagnose/remedies/verify.h"
#include "analyzer/diagnose/start_up.h"

enum {
    /* No fix goes below these. */
    LEAST_BATCH_TOKENS = 2048,
    LEAST_SEQUENCES = 32,
    LEAST_IMAGE_TOKENS = 1024,
    LEAST_CONTEXT_TOKENS = 2048,

    MOST_IMAGE_CONTEXT = 8192,     /* that an image may claim, where no setting can scale it down */
    WANTED_CONTEXT = 32768,        /* that offloading aims for, if the user named none */
    MOST_WHOLE_ITEM_TOKENS = 8192, /* some models must have a whole item in one batch */
    MAX_FIXES = 3,
};

#define LEAST_PIXEL_SHARE 0.25 /* of a limit that is low already */

static bool can_change(const struct start_up *start_up, enum role role)
{
    return engine_can_change(start_up->evidence->setup, role);
}

static bool can_scale_images(const struct start_up *start_up)
{
    return can_change(start_up, ROLE_MAX_PIXELS) && start_up->image_pixels > 0 &&
           start_up->image_pixels < 1e12 && start_up->image_tokens > 0;
}

/* The largest image that is let in must fit in the context. */
static double least_context(const struct start_up *start_up, const struct plan *plan)
{
    double image_tokens = start_up->image_tokens * plan->pixel_share;
    if (!can_scale_images(start_up))
        image_tokens = start_up->has_tower && image_tokens <= 0
                           ? MOST_IMAGE_CONTEXT / 2.0
                           : fmin(image_tokens, MOST_IMAGE_CONTEXT);
    return fmin(fmax(image_tokens + PROMPT_TOKENS, LEAST_CONTEXT_TOKENS),
                start_up->now.context_tokens);
}

static bool starts(const struct start_up *start_up, struct plan *plan, double least_tokens)
{
    if (start_up->now.context_tokens < 1)
        return start_up_cache_bytes(start_up, plan) >
               (double)start_up->evidence->gpu->total_bytes / 100;
    plan->context_tokens = (double)start_up_context_tokens(start_up, plan);
    return plan->context_tokens >= least_tokens;
}

static bool raise_budget(const struct start_up *start_up, struct plan *plan)
{
    double highest = start_up_highest_fraction(start_up, plan);
    if (plan->cache_bytes > 0) {
        double bytes = 1.02 * (double)budget_request_bytes(start_up->evidence,
                                                           (uint64_t)start_up->now.context_tokens);
        bool is_more = bytes > plan->cache_bytes && can_change(start_up, ROLE_CACHE_BYTES);
        plan->cache_bytes = is_more ? ceil(bytes) : plan->cache_bytes;
        return is_more;
    }
    if (highest <= plan->fraction + 0.001 || !can_change(start_up, ROLE_MEMORY_FRACTION) ||
        budget_fraction(start_up->evidence) <= 0)
        return false;
    /* On a GPU of its own, there is no reason to stop short of the usual share. */
    bool is_alone = !start_up->evidence->gpu->others_bytes;
    plan->fraction = fmin(fmax(plan->fraction + 0.01, is_alone ? 0.9 : 0), highest);
    return true;
}

/* Halves the count that the highest peak follows. */
static bool trim(const struct start_up *start_up, struct plan *plan)
{
    const struct observed *observed = &start_up->evidence->setup->observed;
    struct plan fewer = *plan, smaller = *plan;
    double item_tokens = fmax(start_up->image_tokens, start_up->video_tokens);
    fewer.sequences = floor(plan->sequences / 2);
    smaller.batch_tokens = floor(plan->batch_tokens / 2);
    smaller.sequences = fmin(plan->sequences, smaller.batch_tokens);
    bool may_split =
        smaller.batch_tokens >= LEAST_BATCH_TOKENS &&
        (smaller.batch_tokens >= item_tokens || item_tokens > MOST_WHOLE_ITEM_TOKENS) &&
        (!observed->knows[FACT_CHUNKS_PREFILL] || observed->facts[FACT_CHUNKS_PREFILL]);
    double now_bytes = start_up_cache_bytes(start_up, plan) + (double)(16 * MIB);
    double fewer_bytes =
        fewer.sequences >= LEAST_SEQUENCES ? start_up_cache_bytes(start_up, &fewer) : -INFINITY;
    double smaller_bytes = may_split ? start_up_cache_bytes(start_up, &smaller) : -INFINITY;
    if (fmax(fewer_bytes, smaller_bytes) <= now_bytes)
        return false;
    *plan = fewer_bytes > smaller_bytes ? fewer : smaller;
    return true;
}

static bool starts_with_cheap_changes(const struct start_up *start_up, struct plan *plan,
                                      double least_tokens)
{
    enum {
        RAISES = 1,
        TRIMS = 2
    };
    for (unsigned changes = 0; changes <= (RAISES | TRIMS); changes++) {
        struct plan tried = *plan;
        while (!starts(start_up, &tried, least_tokens))
            if (!(changes & TRIMS && trim(start_up, &tried)) &&
                !(changes & RAISES && raise_budget(start_up, &tried)))
                break;
        if (starts(start_up, &tried, least_tokens)) {
            *plan = tried;
            return true;
        }
    }
    return false;
}

/* A fix must still serve the input that failed. */
static bool may_end_video(const struct start_up *start_up)
{
    const struct evidence *evidence = start_up->evidence;
    if (evidence->work && evidence->work->inputs.failed.kind == INPUT_VIDEO)
        return false;
    return evidence->setup->observed.knows[FACT_VIDEO_TOKENS]
               ? start_up->video_tokens > start_up->image_tokens
               : !launch_config_requested(evidence->setup, ROLE_VIDEO_LIMIT);
}

/* With the whole context, or else a shorter one, or else with smaller images too. */
static bool complete(const struct start_up *start_up, struct plan *plan)
{
    if (starts_with_cheap_changes(start_up, plan, start_up->now.context_tokens))
        return true;
    while (!can_change(start_up, ROLE_CONTEXT_TOKENS) ||
           !starts_with_cheap_changes(start_up, plan, least_context(start_up, plan))) {
        plan->pixel_share /= 2;
        if (!can_scale_images(start_up) ||
            (start_up->image_tokens * plan->pixel_share < LEAST_IMAGE_TOKENS &&
             plan->pixel_share < LEAST_PIXEL_SHARE))
            return false;
        plan->ends_video = may_end_video(start_up);
    }
    return true;
}

static bool complete_by_offloading(const struct start_up *start_up, struct plan *plan)
{
    const struct evidence *evidence = start_up->evidence;
    uint64_t host_bytes = evidence->hosts->all.items[0].memory.available_bytes;
    double most_gib = floor(fmin(start_up->layer_bytes / (plan->quantises ? 2 : 1),
                                 (double)host_bytes / (double)more_gpus_busy(evidence)) /
                            (double)GIB);
    double wanted_tokens = launch_config_requested(evidence->setup, ROLE_CONTEXT_TOKENS)
                               ? start_up->now.context_tokens
                               : fmin(start_up->now.context_tokens, WANTED_CONTEXT);
    if (!can_change(start_up, ROLE_OFFLOAD_GIB) || most_gib < 1 || evidence_is_shared(evidence))
        return false;
    for (plan->offload_gib = 1; plan->offload_gib < fmin(most_gib, 1024); plan->offload_gib++)
        if (starts(start_up, plan, wanted_tokens))
            return true;
    return complete(start_up, plan);
}

struct wording {
    struct advice advice;
    const char *effects;
    struct change change; /* the first that is named */
};

static void name(struct wording *wording, enum role role, const char *value, struct change change,
                 const char *effect)
{
    if (!advice_set(&wording->advice, role, value))
        return;
    if (!wording->effects)
        wording->change = change;
    wording->effects = wording->effects ? format("%s; %s", wording->effects, effect) : effect;
}

static const char *whole(double number)
{
    return format("%.0f", number);
}

static struct change scaled(enum change_kind kind, double to, double from)
{
    return estimated(kind,
                     to > from ? 1 + verify_rounded(to / from - 1) : verify_rounded(to / from));
}

static void name_costly(struct wording *wording, const struct start_up *start_up,
                        const struct plan *plan)
{
    const struct evidence *evidence = start_up->evidence;
    double gpus = (double)more_gpus_busy(evidence) * (plan->joins_replicas ? 1 : plan->spread);
    if (plan->spread > 1)
        name(wording, ROLE_TENSOR_PARALLEL,
             whole(plan->spread * (double)larger(budget_ranks(evidence, ROLE_TENSOR_PARALLEL), 1)),
             estimated(CHANGE_MORE_GPUS, plan->spread),
             format("spreads the model over %.0f GPUs", gpus));
    if (plan->joins_replicas)
        name(wording, ROLE_DATA_PARALLEL, "1", estimated(CHANGE_OTHER, 0),
             "keeps one copy of it, and not one for each replica");
    if (plan->offload_gib > 0)
        name(wording, ROLE_OFFLOAD_GIB,
             whole(plan->offload_gib +
                   ceil(launch_config_number(evidence->setup, ROLE_OFFLOAD_GIB))),
             scaled(CHANGE_OFFLOAD_WEIGHTS,
                    fmax(start_up->weights_bytes - plan->offload_gib * (double)GIB, 0),
                    start_up->weights_bytes),
             "keeps that many GiB of weights on the host, and every step is much slower");
    if (plan->quantises)
        name(wording, ROLE_QUANTIZATION, NULL, estimated(CHANGE_SCALE_WEIGHTS, 0.5),
             format("takes the weights to about %s, at a small cost in quality",
                    BYTES((uint64_t)(start_up->weights_bytes - start_up->layer_bytes / 2))));
    if (plan->is_eager && !start_up->now.is_eager)
        name(wording, ROLE_NO_GRAPHS, NULL, estimated(CHANGE_NO_GRAPHS, 0),
             "captures no graphs, and decoding is slower");
    if (plan->profiles_images && !start_up->now.profiles_images)
        name(wording, ROLE_SKIP_VISION_PROFILE, "False", estimated(CHANGE_OTHER, 0),
             "leaves room for the largest image that is allowed, and not only for this one");
}

static void name_cheap(struct wording *wording, const struct start_up *start_up,
                       const struct plan *plan)
{
    const struct plan *now = &start_up->now;
    double cache_bytes = start_up_cache_bytes(start_up, plan);
    if (plan->fraction > now->fraction)
        name(wording, ROLE_MEMORY_FRACTION, format("%.2f", plan->fraction),
             scaled(CHANGE_SCALE_BUDGET, plan->fraction, now->fraction),
             format("adds %s to the budget (now %g)",
                    BYTES((uint64_t)((plan->fraction - now->fraction) *
                                     (double)start_up->evidence->gpu->total_bytes)),
                    now->fraction));
    if (now->cache_bytes > 0 && cache_bytes != now->cache_bytes)
        name(wording, ROLE_CACHE_BYTES,
             whole(cache_bytes < now->cache_bytes ? advice_rounded(cache_bytes) : cache_bytes),
             scaled(CHANGE_SCALE_CACHE, cache_bytes, now->cache_bytes),
             format("makes the KV cache %s", BYTES((uint64_t)cache_bytes)));
    if (plan->batch_tokens < now->batch_tokens)
        name(wording, ROLE_BATCH_TOKENS, whole(plan->batch_tokens),
             scaled(CHANGE_SCALE_BATCH, plan->batch_tokens, now->batch_tokens),
             format("takes fewer tokens in a step (now %.0f)", now->batch_tokens));
    double sequences =
        plan->is_eager
            ? 0
            : (double)budget_most_sequences(start_up->evidence, (uint64_t)fmax(cache_bytes, 0));
    if (plan->sequences < now->sequences && (sequences < 1 || plan->sequences < sequences))
        sequences = plan->sequences;
    if (sequences >= 1)
        name(wording, ROLE_SEQUENCES, whole(sequences),
             now->sequences > 0 ? scaled(CHANGE_SCALE_BATCH, sequences, now->sequences)
                                : estimated(CHANGE_OTHER, 0),
             "runs fewer requests at once");
}

static void name_limits(struct wording *wording, const struct start_up *start_up,
                        const struct plan *plan)
{
    const struct plan *now = &start_up->now;
    if (plan->context_tokens < now->context_tokens)
        name(wording, ROLE_CONTEXT_TOKENS, whole(plan->context_tokens),
             scaled(CHANGE_SCALE_CACHE, plan->context_tokens, now->context_tokens),
             format("shortens the context (now %.0f) to what the cache will hold",
                    now->context_tokens));
    if (plan->pixel_share < 1)
        name(wording, ROLE_MAX_PIXELS, whole(floor(start_up->image_pixels * plan->pixel_share)),
             estimated(CHANGE_SCALE_INPUT, plan->pixel_share),
             format("scales images down to %.2g megapixels",
                    start_up->image_pixels * plan->pixel_share / 1e6));
    if (plan->ends_video)
        name(wording, ROLE_VIDEO_LIMIT, "0", estimated(CHANGE_OTHER, 0),
             "turns off video, which the profile run also tries");
}

static bool offer(struct finding *finding, const struct start_up *start_up, const struct plan *plan)
{
    struct wording wording = {.advice.evidence = start_up->evidence};
    name_costly(&wording, start_up, plan);
    name_cheap(&wording, start_up, plan);
    name_limits(&wording, start_up, plan);
    if (!wording.effects || finding->fixes.count >= MAX_FIXES)
        return false;
    advice_end(&wording.advice, wording.effects);
    wording.advice.fix.change = wording.change;
    FOR_EACH (fix, finding->fixes)
        if (!strcmp(fix->text, wording.advice.fix.text))
            return false;
    *LIST_ADD(finding->fixes) = wording.advice.fix;
    return true;
}

/* An older engine has all the weights at full width before it quantises any. */
static bool can_quantise(const struct start_up *start_up)
{
    const struct evidence *evidence = start_up->evidence;
    const char *since = evidence->engine->quantises_as_it_loads;
    return can_change(start_up, ROLE_QUANTIZATION) && !evidence->model->is_quantized &&
           launch_config_state(evidence->setup, ROLE_QUANTIZATION) != SWITCH_ON &&
           (!loading_current(evidence) || (since && launch_config_is_from(evidence->setup, since)));
}

bool replan_applies(const struct evidence *evidence)
{
    if (!start_up_applies(evidence) || evidence->happening == NOTHING_FAILED)
        return false;
    enum stage stage = evidence->failure ? evidence->failure->label.stage : STAGE_PROFILE;
    if (evidence->setup->observed.facts[FACT_CACHE_GROWS] > 0 &&
        launch_config_number(evidence->setup, ROLE_CACHE_BYTES) <= 0 &&
        (stage == STAGE_WARM_UP || stage == STAGE_CAPTURE))
        return true;
    return stage == STAGE_PROFILE || loading_current(evidence) ||
           (stage == STAGE_LOAD && !evidence_cache_bytes(evidence));
}

bool replan_offer(struct finding *finding, const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct start_up start_up = start_up_of(evidence, &account->forecast);
    size_t count = finding->fixes.count;
    struct plan plan = start_up.now;
    if (complete(&start_up, &plan))
        offer(finding, &start_up, &plan);
    /* If it took no shorter context, that is another way. */
    bool was_whole =
        finding->fixes.count > count && plan.context_tokens >= start_up.now.context_tokens;
    plan = start_up.now;
    if (was_whole && starts(&start_up, &plan, least_context(&start_up, &plan)))
        offer(finding, &start_up, &plan);

    plan = start_up.now;
    plan.spread = (double)more_gpus_to_spread(evidence) / (double)more_gpus_busy(evidence);
    if (plan.spread > 1 && complete(&start_up, &plan))
        offer(finding, &start_up, &plan);
    plan = start_up.now;
    plan.spread = (double)more_gpus_to_join(evidence);
    plan.joins_replicas = true;
    if (plan.spread > 1 && complete(&start_up, &plan))
        offer(finding, &start_up, &plan);
    plan = start_up.now;
    plan.is_eager = true;
    if (evidence_phase(evidence) == PHASE_CUDA_GRAPHS && complete(&start_up, &plan))
        offer(finding, &start_up, &plan);
    plan = start_up.now;
    plan.quantises = can_quantise(&start_up);
    bool has_quantised =
        plan.quantises && complete(&start_up, &plan) && offer(finding, &start_up, &plan);

    for (int quantises = 0; quantises <= (!has_quantised && can_quantise(&start_up)); quantises++) {
        plan = start_up.now;
        plan.quantises = quantises;
        if (finding->fixes.count <= count + has_quantised &&
            complete_by_offloading(&start_up, &plan))
            return offer(finding, &start_up, &plan) || finding->fixes.count > count;
    }
    return finding->fixes.count > count;
}

void replan_offer_profile(struct finding *finding, const struct account *account)
{
    if (!start_up_applies(account->evidence))
        return;
    const struct start_up start_up = start_up_of(account->evidence, &account->forecast);
    struct plan plan = start_up.now;
    plan.profiles_images = true;
    if (!start_up.now.profiles_images && complete(&start_up, &plan))
        offer(finding, &start_up, &plan);
}
