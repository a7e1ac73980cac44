/* What the model will need to work in is rarely known when its load fails, so these are estimates.
 */
#include "analyzer/diagnose/remedies/fewer_weights.h"

#include <math.h>

#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/diagnose/remedies/more_gpus.h"
#include "analyzer/diagnose/remedies/replan.h"

struct weights {
    double bytes, room_bytes;
    double layer_share;   /* embeddings and heads are neither quantised nor offloaded */
    double layer_bytes;   /* of one, which must be on the GPU, at full width, while it runs */
    double largest_bytes; /* of one model */
};

/* An engine that profiles itself wants more to work in than one that sizes its buffers. */
static uint64_t work_bytes(const struct evidence *evidence)
{
    uint64_t total_bytes = evidence->gpu->total_bytes;
    uint64_t bytes = evidence->fraction_flag          ? larger(total_bytes / 6, 1536 * MIB)
                     : evidence_has_tensors(evidence) ? evidence_capacity_bytes(evidence) / 3
                                                      : larger(total_bytes / 8, 768 * MIB);
    if (evidence->work)
        FOR_EACH (round, evidence->work->rounds.highest)
            keep_larger(&bytes, round->peak_bytes + round->peak_bytes / 2);
    return bytes + evidence->model->projector_bytes / 2;
}

/* An engine without tensors has still to make its cache, and to load its vision model. */
static uint64_t later_bytes(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    if (evidence_has_tensors(evidence) || loading_current(evidence))
        return 0;
    return evidence_cache_bytes(evidence) - evidence_held_cache_bytes(evidence) +
           less_by(evidence->model->projector_bytes,
                   evidence->gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS]);
}

static struct weights measure(const struct account *account, uint64_t weights_bytes)
{
    const struct evidence *evidence = account->evidence;
    struct weights weights = {
        (double)weights_bytes,
        (double)less_by(evidence_capacity_bytes(evidence),
                        work_bytes(evidence) + later_bytes(account) + account->rows[ROW_CACHE]),
        .layer_share = 0.85};
    uint64_t file_bytes = 0, layer_bytes = 0;
    if (!evidence->work)
        return weights;
    FOR_EACH (load, evidence->work->loads.all) {
        bool is_current = load == loading_current(evidence);
        if (!load->held_bytes && !is_current)
            continue;
        uint64_t layers = 0;
        for (int part = 0; part < PART_COUNT; part++)
            keep_larger(&layers, load->files.layers[part]);
        file_bytes += load->files.bytes;
        layer_bytes += load->files.layer_bytes;
        weights.layer_bytes =
            fmax(weights.layer_bytes, (double)load->files.layer_bytes / (double)larger(layers, 1));
        weights.largest_bytes =
            fmax(weights.largest_bytes,
                 (double)larger(load->held_bytes, is_current ? loading_final_bytes(evidence) : 0));
    }
    if (layer_bytes)
        weights.layer_share = (double)layer_bytes / (double)file_bytes;
    return weights;
}

static bool offer_idle_gpus(struct finding *finding, const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    uint64_t busy = larger(more_gpus_busy(evidence), 1), gpus = more_gpus_to_spread(evidence);
    uint64_t stages = gpus ? 0 : more_gpus_stages(evidence);
    struct change change =
        estimated(CHANGE_MORE_GPUS, gpus ? (double)gpus / (double)busy : (double)stages);
    if (gpus && !offer_remedy(finding, account, USE_GPUS, (double)gpus, change))
        FIX(*finding, change, "Spread the model over %llu GPUs.", (unsigned long long)gpus);
    if (stages && !offer_remedy(finding, account, SPREAD_LAYERS, (double)stages, change))
        FIX(*finding, change,
            "Spread the layers over %llu GPUs, with pipeline parallelism or a device map.",
            (unsigned long long)(stages * busy));
    return gpus || stages;
}

static void offer_quantised(struct finding *finding, const struct account *account,
                            const struct weights *weights)
{
    const struct model *model = account->evidence->model;
    if (model->is_quantized || text_matches("*.gguf", model->path) ||
        account->forecast.purpose.is_training)
        return;
    bool is_wide =
        loading_is_made_wide(account->evidence) && loading_model_count(account->evidence) == 1;
    if (is_wide && weights->bytes / 2 <= weights->room_bytes) {
        FIX(*finding, estimated(CHANGE_SCALE_WEIGHTS, 0.5),
            "Make the model bfloat16 or float16 before it goes to the GPU. It would take about %s.",
            BYTES((uint64_t)weights->bytes / 2));
        return;
    }
    for (int bits = 8; bits >= 4; bits /= 2) {
        double factor = bits / 16.0,
               bytes = weights->bytes * (1 - weights->layer_share * (1 - factor));
        if (bytes + weights->layer_bytes / 2 <= weights->room_bytes) {
            FIX(*finding, estimated(CHANGE_SCALE_WEIGHTS, factor), "%s",
                model->element_bytes || weights->layer_bytes > 0
                    ? format(
                          "Use a checkpoint that is quantised to %d bits. It would take about %s.",
                          bits, BYTES((uint64_t)bytes))
                    : format("Use %s the bits for each weight: %s.",
                             bits == 8 ? "half" : "a quarter of",
                             bits == 8
                                 ? "bfloat16 in place of float32, or else a checkpoint at 8 bits"
                                 : "a checkpoint at 4 bits, or at 8 in place of float32"));
            return;
        }
    }
}

/* Returns whether one of the fixes is a flag. */
static bool offer_less(struct finding *finding, const struct account *account,
                       struct weights weights)
{
    const struct evidence *evidence = account->evidence;
    if (loading_model_count(evidence) > 1 && weights.largest_bytes <= weights.room_bytes)
        FIX(*finding, estimated(CHANGE_UNLOAD_OTHER_MODEL, 0), "%s",
            evidence_is_shared(evidence)
                ? "Load each model only while it is at work."
                : "Keep only the model that is at work on the GPU, and the others on the CPU.");

    double staying = verify_rounded(
        fmin(fmax(weights.room_bytes - weights.layer_bytes, 0) / weights.bytes, 0.9));
    struct change offload = estimated(CHANGE_OFFLOAD_WEIGHTS, staying);
    bool can_offload = staying >= 1 - weights.layer_share &&
                       !account->forecast.purpose.is_training && !evidence_is_shared(evidence);
    bool has_flag = (can_offload || !evidence_has_tensors(evidence) || evidence->fraction_flag) &&
                    offer_remedy(finding, account, OFFLOAD_WEIGHTS,
                                 fmax(weights.bytes - weights.room_bytes, 0), offload);
    offer_quantised(finding, account, &weights);
    if (can_offload && !evidence->setup->engine)
        FIX(*finding, offload,
            "Keep %.0f%% of the weights on the GPU, and offload the rest. Every step is much "
            "slower.",
            100 * staying);
    return has_flag;
}

void fewer_weights(struct finding *finding, const struct account *account, uint64_t weights_bytes)
{
    const struct evidence *evidence = account->evidence;
    struct weights weights = measure(account, weights_bytes);
    bool has_flag, can_spread;
    if (replan_applies(evidence)) {
        has_flag = replan_offer(finding, account);
        can_spread = has_flag ? more_gpus_to_spread(evidence) || more_gpus_to_join(evidence)
                              : offer_idle_gpus(finding, account);
        offer_quantised(finding, account, &weights);
    } else {
        can_spread = offer_idle_gpus(finding, account);
        has_flag = offer_less(finding, account, weights);
    }
    if (can_spread)
        return;
    double times = fmax(ceil(weights.bytes / fmax(weights.room_bytes - weights.layer_bytes / 2,
                                                  weights.bytes / 1024)),
                        2);
    uint64_t gpus = evidence->model->weight_bytes && !evidence_has_tensors(evidence)
                        ? more_gpus_needed(evidence)
                        : (uint64_t)times * larger(more_gpus_busy(evidence), 1);
    FIX(*finding,
        estimated(CHANGE_MORE_GPUS, (double)gpus / (double)larger(more_gpus_busy(evidence), 1)),
        "Use a smaller model, or spread it over %llu or more such GPUs.", (unsigned long long)gpus);
    if (!has_flag && evidence->setup->engine && evidence->setup->takes_flags)
        EVIDENCE(*finding, "No flag can make it fit on this machine.");
}
