/* training-state: gradients and the optimiser's state do not fit beside the weights. */
#include <math.h>

#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"

/* What is left to free, with a margin, if only a share of each is kept. */
static uint64_t missing_bytes(const struct account *account, double gradient_share,
                              double state_share)
{
    uint64_t kept_bytes[2] = {0};
    FOR_EACH (kept, account->evidence->work->kept)
        if (account_row_of(account, kept) == ROW_TRAINING)
            kept_bytes[kept->label.phase == PHASE_OPTIMIZER_STATE] += kept->bytes;
    struct edit edit = {
        (uint64_t)((double)kept_bytes[0] * (1 - gradient_share) +
                   (double)kept_bytes[1] * (1 - state_share)),
        .kind_cuts = {[NEED_GRADIENT] = 1 - gradient_share, [NEED_OPTIMIZER] = 1 - state_share}};
    /* In a first step the state is made last. From then on it is there throughout. */
    uint64_t new_bytes =
        kept_bytes[1]
            ? 0
            : (uint64_t)((double)account->forecast.peak.kind_bytes[NEED_OPTIMIZER] * state_share);
    uint64_t spare_bytes = edit.freed_bytes + account_room_bytes(account);
    edit.kind_cuts[NEED_OPTIMIZER] = new_bytes ? 1 : edit.kind_cuts[NEED_OPTIMIZER];
    uint64_t pass_bytes = what_if(account->forecast.needs, &edit).bytes + new_bytes;
    return less_by(pass_bytes + pass_bytes / 5 + account->rows[ROW_STRANDED] / 2, spare_bytes);
}

/* Whether most of what gets a gradient is never stepped, as when an adapter's base is not frozen.
 */
static bool has_idle_gradients(const struct evidence *evidence)
{
    const struct work *work = evidence->work;
    return work->optimized_bytes && work->module.trained_bytes <= loading_held_bytes(evidence) &&
           work->module.trained_bytes > 5 * work->optimized_bytes;
}

static bool offer_freezing(struct finding *finding, const struct account *account)
{
    const struct work *work = account->evidence->work;
    if (!has_idle_gradients(account->evidence))
        return false;
    double share = (double)work->optimized_bytes / (double)work->module.trained_bytes;
    if (missing_bytes(account, share, 1))
        return false;
    FIX(*finding, replayed(CHANGE_SCALE_TRAINABLE, ceil(1e4 * share) / 1e4),
        "Call requires_grad_(False) on each parameter that the optimiser does not have.");
    return true;
}

static void offer_fixes(struct finding *finding, const struct account *account)
{
    if (offer_freezing(finding, account))
        return;
    bool has_state = account->forecast.peak.kind_bytes[NEED_OPTIMIZER] ||
                     account->evidence->gpu->usage.phase_bytes[PHASE_OPTIMIZER_STATE];
    if (has_state && !missing_bytes(account, 1, 0.5))
        FIX(*finding, replayed(CHANGE_SCALE_OPTIMIZER, 0.5),
            "Use an optimiser with half the state or less, such as an 8-bit Adam or Adafactor.");
    double share = 0.25;
    while (share > 0.01 && missing_bytes(account, 2 * share, 2 * share))
        share /= 2;
    struct change fewer = {CHANGE_SCALE_TRAINABLE, verify_rounded(share),
                           .is_replayed = !missing_bytes(account, share, share)};
    FIX(*finding, fewer,
        "Train adapters such as LoRA, or at most %.2g%% of these parameters, and freeze the rest.",
        100 * verify_rounded(share));
    if (has_state && missing_bytes(account, 1, 0.5) && !missing_bytes(account, 1, 0))
        FIX(*finding, replayed(CHANGE_SCALE_OPTIMIZER, 0),
            "Use an optimiser with next to no state, such as Adafactor or SGD without momentum.");
    FIX(*finding, estimated(CHANGE_MORE_GPUS, 0),
        "Shard the gradients and the optimiser over more GPUs, with FSDP or ZeRO.");
}

struct finding find_training_state(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    struct edit without = {.kind_cuts = {[NEED_GRADIENT] = 1, [NEED_OPTIMIZER] = 1}};
    uint64_t bytes = account->rows[ROW_TRAINING] + verify_saved_bytes(account, without);
    /* Where it cannot fit whatever the batch, the activations that it follows hide none of it. */
    uint64_t state_bytes = what_if(account->forecast.needs,
                                   &(struct edit){.batch_cut = 1, .kind_cuts = {[NEED_FIXED] = 1}})
                               .bytes;
    if (state_bytes > account_room_bytes(account))
        keep_larger(&bytes, account->rows[ROW_TRAINING] + state_bytes);
    uint64_t gradient_bytes = account->forecast.peak.kind_bytes[NEED_GRADIENT];
    if (percent_of_gpu(bytes + gradient_bytes, evidence->gpu) < 10)
        return NO_FINDING;
    struct finding finding = {
        "training-state", "The gradients and the optimiser's state do not fit beside the weights.",
        "the training state",
        /* Outside a step, it is only what the program has had all along. */
        account->forecast.purpose.is_training || evidence->summary->failures.other_count
            ? STANDING_WORK
            : STANDING_BASELINE,
        bytes, account->rows[ROW_STRANDED], .is_own_need = true};
    const uint64_t *held = evidence->gpu->usage.phase_bytes;
    EVIDENCE(finding, "The weights take %s.", BYTES(loading_trained_bytes(evidence)));
    if (has_idle_gradients(evidence))
        EVIDENCE(finding, "%s of them require a gradient, but the optimiser has only %s.",
                 BYTES(evidence->work->module.trained_bytes),
                 BYTES(evidence->work->optimized_bytes));
    if (held[PHASE_GRADIENTS] >= MIB)
        EVIDENCE(finding, "The gradients had reached %s.", BYTES(held[PHASE_GRADIENTS]));
    if (held[PHASE_OPTIMIZER_STATE] >= MIB)
        EVIDENCE(finding, "The optimiser had reached %s.", BYTES(held[PHASE_OPTIMIZER_STATE]));
    offer_fixes(&finding, account);
    if (account->spike.phase == PHASE_COUNT || !account->spike.rise_bytes)
        FUTILE(finding, "a smaller batch. This state does not depend on it.");
    return finding;
}
