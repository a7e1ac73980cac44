/* leak: memory piles up from pass to pass, or outlives a pass that failed. */
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/diagnose/causes/cause.h"

enum {
    SURE_ROUNDS = 4, /* with fewer, it may be a short queue that has yet to fill */
    PINNED_TIMES = 16,
    LEFT_PERCENT = 4, /* of the GPU */
};

static uint64_t bytes_in_pass(const struct forecast *forecast, uint32_t stack)
{
    uint64_t bytes = 0;
    FOR_EACH (need, forecast->needs)
        bytes += need->stack == stack && need->death > forecast->failed &&
                         need <= forecast_failed(forecast)
                     ? need->bytes
                     : 0;
    return bytes;
}

/* The failing line's last result may happen to have been larger each time. One that is appended to
 * grows by what the pass has made. */
static bool is_appended_to(const struct account *account, const struct kept *kept)
{
    const struct failure *failure = account->evidence->failure;
    uint64_t more_bytes = less_by(failure->bytes, kept->bytes);
    if (!kept->is_regrown || kept->stack != failure->stack)
        return kept->is_regrown;
    FOR_EACH (need, account->forecast.needs)
        if (need < forecast_failed(&account->forecast) && need->death > account->forecast.failed &&
            larger(need->bytes, more_bytes) - smaller(need->bytes, more_bytes) <= 2 * MIB)
            return true;
    return false;
}

/* The line that keeps a model's output is the model's caller, and a wrapper tells nothing alone. */
static const char *caller_title(const struct evidence *evidence, uint32_t stack)
{
    const struct replay_process *process = evidence->failure->process;
    const char *title = stack_inner_title(process, stack);
    for (; stack; stack = catalog_stack(evidence_catalog(evidence), stack)->caller) {
        const char *other = role_is_in_model(evidence_role(evidence, stack))
                                ? title
                                : stack_inner_title(process, stack);
        if (strcmp(other, title) != 0)
            return strchr(other, '(') ? other : NULL;
    }
    return NULL;
}

static void offer_release(struct finding *finding, const struct account *account, uint32_t stack)
{
    const struct evidence *evidence = account->evidence;
    const struct stack_role *role = evidence_role(evidence, stack);
    const char *title = stack_inner_title(evidence->failure->process, stack);
    struct change change = replayed(CHANGE_RELEASE_HOLDER, 0);
    bool is_output = role_is_in_model(role) && !role_is_within(role, FRAME_ATTENTION);
    if (!role_is_in_model(role) &&
        stack_mentions(evidence->failure->process, stack, "evaluation_loop", SIZE_MAX)) {
        FIX(*finding, change,
            "The trainer gathers every prediction on the GPU. Set eval_accumulation_steps=1, or "
            "shrink them with preprocess_logits_for_metrics.");
        return;
    }
    if (account->forecast.purpose.has_loss && role->grad_mode == GRAD_ON && role_is_in_model(role))
        FIX(*finding, change,
            "Release what %s makes. Autograd was on there, so a loss, an output or a state that is "
            "kept keeps its whole graph. Detach what is not trained on, and call backward() sooner "
            "on what is.",
            title);
    else
        FIX(*finding, change,
            "Release what %s makes,%s or bound the cache or list that keeps it.%s", title,
            evidence_is_shared(evidence) ? "" : " move it to the CPU,",
            is_output ? " If you keep only a slice, clone() it, or it keeps the whole." : "");
    FUTILE(*finding, "any flag. A %slarger GPU only puts the failure off.",
           account->rows[ROW_CACHE] ? "smaller KV cache or a " : "");
}

static struct finding find_pile(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct kept *largest = NULL, *largest_sure = NULL;
    uint64_t sure_bytes = 0;
    FOR_EACH (kept, evidence->work->kept) {
        if (account_row_of(account, kept) != ROW_PILED_UP)
            continue;
        largest = largest ? largest : kept;
        if (kept->rounds + is_appended_to(account, kept) >= SURE_ROUNDS && !kept->has_stopped) {
            largest_sure = largest_sure ? largest_sure : kept;
            sure_bytes += kept->bytes;
        }
    }
    bool is_sure = sure_bytes && sure_bytes >= account->rows[ROW_PILED_UP] / 4;
    uint64_t bytes = is_sure ? sure_bytes : account->rows[ROW_PILED_UP];
    largest = is_sure ? largest_sure : largest;
    /* The tensors of passes that overlap look like those of one pass after another. */
    if (!largest || account_has_overlap(account) ||
        bytes < smaller(64 * MIB, evidence->gpu->total_bytes / 200))
        return NO_FINDING;

    /* If a pass of this size had fitted before, the cache lay otherwise only because of the leak.
     */
    bool has_fitted = account->forecast.earlier && !account->spike.rise_bytes;
    uint64_t stranded_bytes =
        has_fitted ? account->rows[ROW_STRANDED] : account->pinned[ROW_PILED_UP];
    /* With no model and no pass that had fitted, these are only the pins of the stranded cache. */
    if (!has_fitted && !evidence->work->rounds.has_seen_model &&
        stranded_bytes > PINNED_TIMES * bytes)
        return NO_FINDING;
    const char *title = stack_inner_title(evidence->failure->process, largest->stack);
    struct finding finding = {"leak",
                              "Memory piled up from pass to pass, and was not released.",
                              "what piled up",
                              is_sure ? STANDING_CHANGED : STANDING_RESERVE,
                              bytes,
                              .knock_on_bytes = stranded_bytes +
                                                bytes_in_pass(&account->forecast, largest->stack),
                              .is_sure = has_fitted && is_sure};
    if (largest->is_regrown)
        EVIDENCE(finding, "%s holds one tensor of %s, which has grown from pass to pass.", title,
                 BYTES(largest->bytes));
    else
        EVIDENCE(finding, "%s holds %s, in %llu allocations of about %s.", title,
                 BYTES(largest->bytes), (unsigned long long)largest->count,
                 BYTES(largest->bytes / largest->count));
    const char *caller = caller_title(evidence, largest->stack);
    if (caller)
        EVIDENCE(finding, "That is called from %s.", caller);
    if (largest->has_stopped)
        EVIDENCE(finding, "It had stopped growing.");
    if (bytes > largest->bytes + largest->bytes / 20)
        EVIDENCE(finding, "With other places that grow likewise, it is %s.", BYTES(bytes));
    uint64_t span_us = largest->last_us - largest->first_us;
    if (span_us >= 120 * (uint64_t)SECOND_US)
        EVIDENCE(finding, "It grew by %s a minute, over %s.",
                 BYTES((uint64_t)((double)largest->bytes * 60 * SECOND_US / (double)span_us)),
                 time_span(span_us));
    offer_release(&finding, account, largest->stack);
    return finding;
}

/* An exception holds the frames that it came through, and they hold their tensors. */
static struct finding find_left_by_failure(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct kept *largest = NULL;
    uint64_t bytes = 0, stranded_bytes = 0;
    FOR_EACH (kept, evidence->work->kept) {
        if (!kept->failed_bytes || !phase_is_activations(kept->label.phase) ||
            account_row_of(account, kept) == ROW_GROWN_CACHE)
            continue;
        largest = largest && largest->failed_bytes >= kept->failed_bytes ? largest : kept;
        bytes += kept->failed_bytes;
        stranded_bytes += kept->failed_bytes == kept->bytes ? kept->stranded_bytes : 0;
    }
    if (!largest || percent_of_gpu(bytes, evidence->gpu) < LEFT_PERCENT ||
        evidence->work->overlap.count)
        return NO_FINDING;
    struct finding finding = {
        "leak",         "An earlier pass had failed, and its tensors were never released.",
        "what it left", STANDING_CHANGED,
        bytes,          .knock_on_bytes = stranded_bytes};
    EVIDENCE(finding, "They hold %s. The largest is from %s.", BYTES(bytes),
             stack_inner_title(evidence->failure->process, largest->stack));
    FIX(finding, replayed(CHANGE_RELEASE_HOLDER, 0),
        "An exception keeps the failed pass's tensors. Retry after the `except` block and not in "
        "it, and store str(error), not the error.");
    return finding;
}

struct finding find_leak(const struct account *account)
{
    struct finding pile = find_pile(account), left = find_left_by_failure(account);
    return left.excess_bytes > pile.excess_bytes / 2 ? left : pile;
}
