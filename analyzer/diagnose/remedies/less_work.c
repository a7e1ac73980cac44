/* Each share is the largest with which the pass fits in a replay. */
#include "analyzer/diagnose/remedies/less_work.h"

#include <math.h>

#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/measure/stack_names.h"

enum {
    LEAST_LAYERS = 4,
    FEW_ITEMS = 4,     /* such a batch is hardly the trouble, unless it has grown */
    TILE_PIXELS = 512, /* a square up to this side is most likely the one size that a model takes */
};

/* An earlier pass fitted, so its size needs no margin, unless something else has grown since. */
static double share_to_keep(const struct account *account, struct edit *edit, double *cut)
{
    const struct spike *spike = &account->spike;
    double share = verify_largest_share(account, edit, cut), growth = account->forecast.growth;
    bool would_fit = account->forecast.earlier && !account->forecast.earlier->is_start_up &&
                     growth > 1.05 &&
                     spike->rise_bytes + spike->saved_bytes + spike->input_bytes +
                             account_waste_of(account->forecast.peak.bytes) >=
                         account->deficit.likely_bytes;
    return would_fit ? fmax(share, verify_rounded(0.9 / growth)) : share;
}

static const char *item_name(const struct spike *spike)
{
    static const char *const names[] = {[INPUT_UNKNOWN] = "item",
                                        [INPUT_IMAGE] = "image",
                                        [INPUT_VIDEO] = "video",
                                        [INPUT_AUDIO] = "clip",
                                        [INPUT_TEXT] = "sequence"};
    return names[spike->input.kind];
}

static bool offer_fewer_items(struct finding *finding, const struct account *account)
{
    const struct spike *spike = &account->spike;
    struct edit edit = {0};
    uint64_t items = spike->input.items;
    if (items < 2)
        return false;
    uint64_t count = (uint64_t)((double)items * share_to_keep(account, &edit, &edit.batch_cut));
    if (!count)
        return false;
    FIX(*finding, replayed(CHANGE_SCALE_BATCH, ceil(1e4 * (double)count / (double)items) / 1e4),
        "Take %llu %s%s at a time, not %llu%s.", (unsigned long long)count, item_name(spike),
        count == 1 ? "" : "s", (unsigned long long)items,
        account->forecast.purpose.is_training ? ", and accumulate the gradients" : "");
    return true;
}

static const char *smaller_items(const struct account *account, double share)
{
    const struct pass_input *input = &account->spike.input;
    const char *percent = format("%.2g%%", 100 * share);
    if (input->kind == INPUT_IMAGE && input->width)
        return format("Scale such images down to %.0f x %.0f, which is %s of the pixels",
                      floor((double)input->width * sqrt(share)),
                      floor((double)input->height * sqrt(share)), percent);
    if (input->kind == INPUT_TEXT && input->items)
        return format("Keep a sequence to %.0f tokens%s",
                      floor((double)input->tokens / (double)input->items * share),
                      account->forecast.peak.kind_bytes[NEED_CACHE] ||
                              account->forecast.purpose.is_training
                          ? ""
                          : ", or take it in chunks of that length");
    switch (account->spike.part) {
    case PHASE_VISION_ACTIVATIONS:
        return format("%s. About %s of this input's pixels would fit",
                      stage_is_start_up(account->evidence->failure->label.stage)
                          ? "Lower the engine's limits on pixels, frames or images a prompt"
                          : "Use smaller images, fewer frames or fewer images a prompt",
                      percent);
    case PHASE_AUDIO_ACTIVATIONS:
        return format("Use shorter clips, or fewer a prompt. About %s of this input would fit",
                      percent);
    case PHASE_LLM_ACTIVATIONS:
        /* Chunks would make just as much of a KV cache, or of a graph. */
        if (account->forecast.purpose.is_training ||
            4 * account->forecast.peak.kind_bytes[NEED_CACHE] > account->forecast.peak.bytes)
            return format("Use about %s of these tokens: shorter text, or fewer images or frames",
                          percent);
        return format("Prefill about %s of these tokens at once: a smaller batch, or chunks",
                      percent);
    default:
        return format("Use a smaller input, or take it in tiles. About %s of this one would fit",
                      percent);
    }
}

static bool offer_smaller_items(struct finding *finding, const struct account *account)
{
    struct edit edit = {0};
    enum phase phase = account->spike.part;
    double share = share_to_keep(account, &edit, &edit.item_cut);
    struct change change = replayed(CHANGE_SCALE_INPUT, share);
    if (share <= 0)
        return false;
    if (!(phase == PHASE_VISION_ACTIVATIONS &&
          offer_remedy(finding, account, SMALLER_IMAGES, share, change)) &&
        !(phase == PHASE_LLM_ACTIVATIONS &&
          offer_remedy(finding, account, SMALLER_BATCH, share, change)))
        FIX(*finding, change, "%s.", smaller_items(account, share));
    return true;
}

static bool is_of_tiles(const struct pass_input *input)
{
    return input->kind == INPUT_IMAGE && input->width && input->width == input->height &&
           input->width <= TILE_PIXELS;
}

static bool has_batch_grown(const struct account *account)
{
    const struct pass_input *input = &account->spike.input;
    const struct round *earlier = account->forecast.earlier;
    if (account->evidence->fraction_flag) /* such an engine makes its own batches */
        return false;
    if (is_of_tiles(input))
        return true;
    if (!earlier || earlier->is_start_up)
        return input->items > FEW_ITEMS;
    return input->items >
           pass_input_of(earlier, evidence_catalog(account->evidence), account->spike.part).items;
}

/* One layer's tensors are saved at a time, and every layer's input. With `is_sure`, it must also
 * leave room for what may follow the failure. */
static bool offer_recomputation(struct finding *finding, const struct account *account,
                                bool is_sure)
{
    uint64_t saved_bytes = verify_saved_bytes(account, (struct edit){.stops_saving = true});
    uint64_t layers = larger(loading_layer_count(account->evidence, account->spike.phase), 1);
    uint64_t still_bytes = smaller(saved_bytes / 8 + 2 * saved_bytes / layers, saved_bytes / 2);
    if (saved_bytes - still_bytes <
        (is_sure ? offer_wanted_bytes(account) : account->deficit.likely_bytes / 4 * 5))
        return false;
    FIX(*finding, is_sure ? replayed(CHANGE_CHECKPOINT, 0) : estimated(CHANGE_CHECKPOINT, 0),
        "Turn gradient checkpointing on%s. Each step takes about a third longer.",
        account->evidence->work->module.flags & VLMT_IS_IN_EVAL
            ? ", and call train(), since eval mode may turn it off"
            : "");
    return true;
}

void less_work_by_input(struct finding *finding, const struct account *account)
{
    bool has_offered_batch = has_batch_grown(account) && offer_fewer_items(finding, account);
    bool may_recompute =
        account->forecast.purpose.is_training && !offer_recomputation(finding, account, true);
    if (!has_offered_batch || !is_of_tiles(&account->spike.input))
        offer_smaller_items(finding, account);
    if (!has_offered_batch && !account->evidence->fraction_flag)
        offer_fewer_items(finding, account);
    if (may_recompute)
        offer_recomputation(finding, account, false);
}

static bool is_left_by_layers(const struct account *account, const struct need *need,
                              enum need_kind kind)
{
    return need->kind == kind && need->death == USE_IS_LIVE && !need->is_saved &&
           role_is_within(evidence_role(account->evidence, need->stack), FRAME_LAYER);
}

uint64_t less_work_layer_outputs(const struct account *account, enum need_kind kind)
{
    const struct forecast *forecast = &account->forecast;
    if (forecast->purpose.is_recording)
        return 0;
    size_t stacks = account->evidence->work->rounds.roles.count;
    uint64_t *counts = keep_zeroed(stacks, sizeof *counts), bytes = 0;
    for (const struct need *need = forecast->needs.items; need < forecast_failed(forecast); need++)
        counts[need->stack % stacks] += is_left_by_layers(account, need, kind);
    FOR_EACH (need, forecast->needs)
        if (counts[need->stack % stacks] >= LEAST_LAYERS && is_left_by_layers(account, need, kind))
            bytes += need->bytes;
    return bytes;
}

/* Smaller pieces cost next to nothing, so these are half of what would just fit. */
static uint64_t piece_count(const struct account *account, enum need_kind kind)
{
    struct edit edit = {0};
    double share = verify_largest_share(account, &edit, &edit.kind_cuts[kind]);
    return share > 0 ? (uint64_t)ceil(2 / share) : 0;
}

static struct change in_pieces(uint64_t count)
{
    return replayed(CHANGE_CHUNK, ceil(1e6 / (double)count) / 1e6);
}

void less_work_by_logits(struct finding *finding, const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    uint64_t pieces = piece_count(account, NEED_LOGITS);
    struct edit edit = {0};
    double share = verify_largest_share(account, &edit, &edit.batch_cut);
    if (stage_is_start_up(evidence->failure->label.stage) && share > 0)
        offer_remedy(finding, account, FEWER_SEQUENCES, share, replayed(CHANGE_SCALE_BATCH, share));
    if (evidence->fraction_flag)
        offer_smaller_cache(finding, account, offer_wanted_bytes(account));
    if (!pieces)
        return;
    /* A server computes every position's logits only because it was asked for them. */
    if (account->forecast.purpose.has_loss)
        FIX(*finding, in_pieces(pieces),
            "Compute the head and the loss in %llu chunks of positions, or use a fused loss.",
            (unsigned long long)pieces);
    else if (evidence_held_cache_bytes(evidence))
        FIX(*finding, in_pieces(pieces),
            "Ask for no prompt logprobs, or compute them in %llu chunks.",
            (unsigned long long)pieces);
    else if (offer_remedy(finding, account, LAST_LOGITS, 0, replayed(CHANGE_LAST_LOGITS, 0)))
        FIX(*finding, in_pieces(pieces), "If every position is needed, take them in %llu chunks.",
            (unsigned long long)pieces);
    else
        FIX(*finding, replayed(CHANGE_LAST_LOGITS, 0),
            "Run the head on the last position only. If every position is needed, take them in "
            "%llu chunks.",
            (unsigned long long)pieces);
}

void less_work_by_pieces(struct finding *finding, const struct account *account)
{
    const struct failure *failure = account->evidence->failure;
    uint64_t pieces = piece_count(account, NEED_OUTSIDE);
    if (pieces)
        FIX(*finding, in_pieces(pieces),
            "Do the work of %s in %llu pieces, and reduce each%s before the next.",
            stack_inner_title(failure->process, failure->stack), (unsigned long long)pieces,
            evidence_is_shared(account->evidence) ? "" : " or move it to the CPU");
}
