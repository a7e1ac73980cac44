/* Goes by the usual shapes of layers, heads and losses. */
#include "analyzer/diagnose/forecast/guess.h"

#include <stdlib.h>

#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/measure/stack_names.h"

enum {
    /* A transformer's layer, as multiples of its input: at its highest, and saved by autograd. */
    LAYER_WIDTHS = 12,
    SAVED_WIDTHS = 17,
    CONVOLUTION_WIDTHS = 4,
    RECENT_NEEDS = 12,
    /* Scores, a scaled copy, and a softmax at 32 bits. */
    MATRIX_COPIES = 5,
    SAVED_MATRICES = 3, /* that softmax, and its copy at 16 bits */
    /* Logits, and a copy at 32 bits. A loss adds a softmax and two gradients of that size. */
    LOGITS_COPIES = 3,
    LOSS_COPIES = 5,
    TRAINING_COPIES = 7,
    /* A sampler sorts them at 32 bits, with indices of 64, and the sort needs as much again. */
    SORTING_COPIES = 20,
    LINE_NEEDS = 4, /* that one line may make */
};

/* The size of the first of the failed allocation's kind, leaving small ones aside. */
static uint64_t first_bytes(const struct forecast *forecast)
{
    const struct need *failed = forecast_failed(forecast), *need = forecast->needs.items;
    while (need->kind != failed->kind || need->bytes < failed->bytes / 5)
        need++;
    return need->bytes;
}

static uint64_t copies_to_come(const struct forecast *forecast, uint64_t copies)
{
    return less_by(copies * first_bytes(forecast),
                   future_live_bytes(forecast, forecast_failed(forecast)->kind));
}

static int smallest_first(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Most of a layer's tensors have the size of its input. */
static uint64_t usual_bytes(const struct evidence *evidence, const struct forecast *forecast)
{
    const struct need *failed = forecast_failed(forecast),
                      *first = failed - smaller(forecast->failed, RECENT_NEEDS);
    uint64_t largest_bytes = 0;
    size_list sizes = {0};
    for (const struct need *need = first; need <= failed; need++)
        keep_larger(&largest_bytes,
                    need->phase == failed->phase && need->kind != NEED_MATRIX ? need->bytes : 0);
    for (const struct need *need = first; need <= failed; need++)
        if (need->phase == failed->phase && need->kind != NEED_MATRIX &&
            need->bytes >= largest_bytes / 8)
            *LIST_ADD(sizes) = need->bytes;
    LIST_SORT(sizes, smallest_first);
    if (sizes.count >= 3)
        return sizes.items[(sizes.count - 1) / 2];
    /* A layer begins with a norm, of its input's size, or with a projection to several times that.
     */
    bool is_widened = evidence_role(evidence, failed->stack)->depth > 1 ||
                      role_is_within(evidence_role(evidence, failed->stack), FRAME_LAYER);
    is_widened &=
        failed->kind != NEED_MATRIX &&
        !stack_mentions(evidence->failure->process, failed->stack, "*Norm|*Embed*|Conv*", 2);
    return largest_bytes / (is_widened ? 3 : 1);
}

static bool is_transformer(const struct evidence *evidence, const struct forecast *forecast)
{
    const struct need *failed = forecast_failed(forecast);
    if (failed->phase != PHASE_ACTIVATIONS)
        return true;
    for (const struct need *need = failed;
         need >= forecast->needs.items && need + RECENT_NEEDS > failed; need--)
        if (stack_mentions(evidence->failure->process, need->stack,
                           "*Linear|*Embed*|*LayerNorm|*RMSNorm|*Attention", 3))
            return true;
    return false;
}

/* Whether the layers of this part are behind it: the line before it had run before. */
static bool is_past_layers(const struct forecast *forecast)
{
    const struct need *failed = forecast_failed(forecast);
    for (uint32_t back = 1; back <= RECENT_NEEDS / 2 && back <= forecast->failed; back++)
        for (uint32_t i = 0; i + back + LINE_NEEDS <= forecast->failed &&
                             failed[-(long)back].phase == failed->phase;
             i++)
            if (forecast->needs.items[i].stack == failed[-(long)back].stack &&
                forecast->failed > 3 * RECENT_NEEDS)
                return true;
    return false;
}

static void guess_layer(const struct evidence *evidence, struct forecast *forecast)
{
    const struct need failed = *forecast_failed(forecast);
    if (is_past_layers(forecast) &&
        !role_is_within(evidence_role(evidence, failed.stack), FRAME_LAYER)) {
        future_add(forecast, failed.bytes / 2, NEED_PLAIN);
        return;
    }
    uint64_t input_bytes = usual_bytes(evidence, forecast), own_bytes = 0;
    uint64_t widths = is_transformer(evidence, forecast) ? LAYER_WIDTHS : CONVOLUTION_WIDTHS;
    FOR_EACH (need, forecast->needs)
        if (need->death == USE_IS_LIVE && need->phase == failed.phase && need->kind == NEED_PLAIN)
            own_bytes += need->bytes;
    uint64_t more_bytes = larger(less_by(widths * input_bytes, own_bytes),
                                 failed.bytes / 4 * (failed.bytes > 3 * input_bytes ? 3 : 2) + 1);
    future_add(forecast, more_bytes, NEED_PLAIN);
    if (!failed.is_saved)
        return;
    uint64_t layers = larger(loading_layer_count(evidence, failed.phase), 2);
    uint64_t saved_bytes = widths == LAYER_WIDTHS ? layers * SAVED_WIDTHS * input_bytes
                                                  : own_bytes + layers * widths / 2 * input_bytes;
    future_add(forecast, less_by(saved_bytes, own_bytes + more_bytes) + 1, NEED_PLAIN);
    forecast->needs.items[forecast->needs.count - 1].is_bulk = true;
}

void guess_rest(const struct evidence *evidence, struct forecast *forecast)
{
    const struct need failed = *forecast_failed(forecast);
    const struct purpose *purpose = &forecast->purpose;
    uint64_t copies = failed.kind == NEED_MATRIX ? MATRIX_COPIES

                      : purpose->is_training || evidence->work->optimizer ? TRAINING_COPIES
                                                                          : LOSS_COPIES;
    if (!evidence_has_tensors(evidence))
        future_add_possible(forecast, need_follows_input(&failed) ? failed.bytes / 2 : 0,
                            failed.kind);
    else if (failed.kind == NEED_CAST)
        future_add(
            forecast,
            less_by(loading_held_bytes(evidence) / 2, future_live_bytes(forecast, NEED_CAST)),
            NEED_CAST);
    else if (failed.kind == NEED_CACHE && future_cache_outgrows_input(evidence, forecast))
        future_add(
            forecast,
            copies_to_come(forecast, 2 * loading_layer_count(evidence, PHASE_LLM_ACTIVATIONS)),
            failed.kind);
    else if (failed.kind == NEED_LOGITS &&
             role_is_within(evidence_role(evidence, failed.stack), FRAME_SORTING))
        future_add(forecast, copies_to_come(forecast, SORTING_COPIES), failed.kind);
    else if (failed.kind == NEED_LOGITS && !purpose->has_loss) /* not every program widens them */
        future_add_possible(forecast, copies_to_come(forecast, LOGITS_COPIES), failed.kind);
    else if (failed.kind == NEED_MATRIX || failed.kind == NEED_LOGITS)
        future_add(forecast, copies_to_come(forecast, copies), failed.kind);
    else if (role_is_in_model(evidence_role(evidence, failed.stack)) && need_follows_input(&failed))
        guess_layer(evidence, forecast);
    else if (need_follows_input(&failed)) /* in training, a backward pass follows the loss */
        future_add_possible(
            forecast, failed.bytes + purpose->is_training * forecast->held_bytes / 2, failed.kind);

    /* Each layer may leave its output behind, its keys and values, or its matrices. */
    const struct stack_role *role = evidence_role(evidence, failed.stack);
    uint64_t layers = loading_layer_count(evidence, failed.phase);
    if (failed.kind == NEED_MATRIX && failed.is_saved && layers > 1) {
        future_add(forecast, (layers - 1) * SAVED_MATRICES * first_bytes(forecast), NEED_MATRIX);
        forecast->needs.items[forecast->needs.count - 1].is_bulk = true;
    }
    if (role->site && failed.kind != NEED_LOGITS && !failed.is_saved)
        future_add_possible(forecast, layers * usual_bytes(evidence, forecast), NEED_PLAIN);
}
