/* vision-spike, audio-spike, prefill-spike, logits-spike, activation-spike and large-request: one
 * pass needed more than any before it. Where it rose gives the name. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/input_words.h"
#include "analyzer/diagnose/remedies/less_work.h"
#include "analyzer/diagnose/remedies/replan.h"

enum {
    /* Shares of the GPU. With nothing earlier to compare, a smaller pass is no spike. */
    LARGE_PERCENT = 10,
    SIZEABLE_PERCENT = 4,
    PILE_COUNT = 12,
    LEAST_PASS_COUNT = 16, /* of allocations, where no rule says that they are a pass */
};

static const char *subject_of(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    uint32_t owner = evidence_role(evidence, evidence->failure->stack)->owner_class;
    const char *class_name = catalog_string(evidence_catalog(evidence),
                                            owner ? owner : evidence->work->rounds.now.model_class);
    if (account->spike.kind == NEED_OUTSIDE)
        return "One line outside any model";
    switch (account->spike.part) {
    case PHASE_VISION_ACTIVATIONS:
        return "The vision encoder";
    case PHASE_AUDIO_ACTIVATIONS:
        return "The audio encoder";
    case PHASE_LLM_ACTIVATIONS:
        return "The language model";
    default:
        return *class_name ? format("The model %s", class_name) : "One pass";
    }
}

/* Many allocations from one line, and none released, are no pass. */
static bool is_a_pile(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct forecast *forecast = &account->forecast;
    uint64_t *counts = keep_zeroed(evidence->work->rounds.roles.count, sizeof *counts),
             piled_bytes = 0;
    size_t stacks = evidence->work->rounds.roles.count;
    for (const struct need *need = forecast->needs.items; need < forecast_failed(forecast); need++)
        counts[need->stack % stacks] += need->death > forecast->failed &&
                                        !role_is_in_model(evidence_role(evidence, need->stack));
    for (const struct need *need = forecast->needs.items; need < forecast_failed(forecast); need++)
        piled_bytes += need->death > forecast->failed && counts[need->stack % stacks] >= PILE_COUNT
                           ? need->bytes
                           : 0;
    return piled_bytes > forecast->peak.bytes / 2 &&
           (!account->spike.is_unusual || account->spike.phase == PHASE_UNKNOWN);
}

/* A computation makes many tensors, and frees most of them or saves them for a backward pass.
 * One that has only begun has at least gone from function to function. */
static bool is_computing(const struct account *account)
{
    const struct forecast *forecast = &account->forecast;
    size_t count = 0;
    FOR_EACH (need, forecast->needs)
        count += need->death != USE_IS_LIVE || need->is_saved;
    const struct catalog *catalog = evidence_catalog(account->evidence);
    uint32_t function =
        catalog_frame(catalog, stack_line(catalog, forecast_failed(forecast)->stack))->function;
    for (const struct need *need = forecast->needs.items; count && need < forecast_failed(forecast);
         need++)
        if (need->bytes >= MIB &&
            catalog_frame(catalog, stack_line(catalog, need->stack))->function != function)
            return true;
    return forecast->needs.count >= LEAST_PASS_COUNT && 2 * count >= forecast->needs.count;
}

/* Memory with no name, outside any model, may be anything: a buffer for weights, say. */
static bool is_nameless_work(const struct account *account)
{
    const struct failure *failure = account->evidence->failure;
    bool is_tensor = failure->memory == VLMT_TORCH && *failure->process->python;
    bool has_grown = account->spike.is_unusual && account->forecast.earlier;
    if (account->spike.kind == NEED_PLAIN)
        return is_tensor && (has_grown || is_computing(account));
    return is_tensor || has_grown;
}

static bool is_spike(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct spike *spike = &account->spike;
    if (spike->phase == PHASE_COUNT || !spike->rise_bytes || is_a_pile(account) ||
        account->forecast.is_setting_up || account_has_overlap(account) ||
        (account_is_mostly_stranded(account) &&
         percent_of_gpu(account->rows[ROW_STRANDED], evidence->gpu) >= 5))
        return false;
    /* A loader may convert each weight on its way into the model. */
    if (spike->kind == NEED_OUTSIDE && !evidence->work->rounds.has_seen_model &&
        !account->forecast.held_bytes &&
        model_loads_have_size(&evidence->work->loads, evidence->failure->bytes, false))
        return false;
    if (spike->phase == PHASE_UNKNOWN && spike->kind != NEED_LOGITS &&
        !evidence->work->rounds.now.site && !is_nameless_work(account))
        return false;
    uint64_t bytes = spike->rise_bytes + spike->saved_bytes;
    if (spike->is_unusual)
        return bytes >= smaller(128 * MIB, evidence->gpu->total_bytes / 100);
    return percent_of_gpu(account->forecast.peak.bytes, evidence->gpu) >= SIZEABLE_PERCENT ||
           (spike->kind == NEED_LOGITS && bytes >= 128 * MIB);
}

static enum standing standing_of(const struct account *account)
{
    const struct spike *spike = &account->spike;
    bool is_tower =
        spike->part == PHASE_VISION_ACTIVATIONS || spike->part == PHASE_AUDIO_ACTIVATIONS;
    if (spike->is_unusual)
        return STANDING_CHANGED;
    /* An engine that never measured its encoder has left it no room. */
    if (spike->kind == NEED_LOGITS ||
        (is_tower && account->rows[ROW_CACHE] &&
         (account->evidence->fraction_flag || account->spike.earlier.start_up_bytes ||
          account->rows[ROW_CACHE] < 2 * spike->rise_bytes) &&
         percent_of_gpu(spike->rise_bytes, account->evidence->gpu) >= LARGE_PERCENT))
        return STANDING_WORK;
    return STANDING_BASELINE;
}

static void describe(struct finding *finding, const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct failure *failure = evidence->failure;
    const struct spike *spike = &account->spike;
    const struct earlier_peaks *earlier = &spike->earlier;
    if (spike->kind != NEED_PLAIN)
        EVIDENCE(*finding, "%s asked for %s at once.",
                 stack_inner_title(failure->process, failure->stack), BYTES(failure->bytes));
    /* What the engine itself says of the input is in the verdict, whatever the cause. */
    struct pass_input largest = inputs_largest(&evidence->work->inputs, &spike->input);
    if (spike->kind != NEED_OUTSIDE && !evidence->work->inputs.failed.kind &&
        input_words(&spike->input))
        EVIDENCE(*finding, "%s", input_sentences(&spike->input, &largest, false));

    uint64_t reached_bytes = account->forecast.held_bytes + evidence_failed_bytes(evidence);
    uint64_t peak_bytes = account->forecast.peak.bytes,
             room_bytes = account->forecast.held_bytes + evidence_free_bytes(evidence);
    if (peak_bytes > reached_bytes + reached_bytes / 20)
        EVIDENCE(
            *finding,
            "The pass had room for %s, and failed part-way. Its whole peak is estimated at %s.",
            BYTES_BESIDE(room_bytes, peak_bytes), BYTES_BESIDE(peak_bytes, room_bytes));
    else
        EVIDENCE(*finding, "The pass had room for %s, and needed at least %s.",
                 BYTES_BESIDE(room_bytes, reached_bytes), BYTES_BESIDE(reached_bytes, room_bytes));
    if (account->forecast.purpose.is_training)
        EVIDENCE(*finding, "It is a step of training, which keeps every layer's activations for "
                           "the backward pass.");
    if (failure->label.phase == PHASE_WORKSPACE && failure->label.stage == STAGE_PROFILE)
        EVIDENCE(*finding,
                 "A layer asked for %s of scratch memory, which follows the tokens of a batch.",
                 BYTES(failure->bytes));
    const struct kept *kept = evidence->work->kept.items;
    if (kept && account_row_of(account, kept) == ROW_KEPT && kept->bytes > room_bytes &&
        evidence->work->loads.all.count &&
        (kept->is_set_up || kept->last_step < evidence->work->loads.all.items[0].step))
        EVIDENCE(*finding, "%s holds %s from before it.",
                 stack_inner_title(failure->process, kept->stack), BYTES(kept->bytes));
    if (spike->stale_bytes >= MIB)
        EVIDENCE(*finding, "That line's last result, %s, was still held.",
                 BYTES(spike->stale_bytes));
    if (launch_config_requested(evidence->setup, ROLE_SKIP_VISION_PROFILE) &&
        spike->part == PHASE_VISION_ACTIVATIONS)
        EVIDENCE(*finding, "Start-up left no room for images, because of %s.",
                 launch_config_name(evidence->setup, ROLE_SKIP_VISION_PROFILE));
    else if (earlier->start_up_bytes >= MIB && failure->label.stage != STAGE_PROFILE &&
             spike->peak_bytes >= earlier->start_up_bytes / 10 * 11)
        EVIDENCE(*finding, "%s",
                 earlier->start_up_bytes >= 256 * MIB ||
                         spike->peak_bytes < 10 * earlier->start_up_bytes
                     ? format("It needs %.1f times its peak at start-up, %s.",
                              (double)spike->peak_bytes / (double)earlier->start_up_bytes,
                              BYTES(earlier->start_up_bytes))
                     : format("Its peak at start-up was only %s.", BYTES(earlier->start_up_bytes)));
    if (earlier->serving_bytes >= MIB && earlier->serving_bytes > earlier->start_up_bytes)
        EVIDENCE(*finding, "No earlier pass needed more than %s%s.", BYTES(earlier->serving_bytes),
                 account->forecast.peak.phase_bytes[PHASE_KV_CACHE] ? " beside its KV cache" : "");
    if (failure->bytes > evidence->gpu->total_bytes && evidence->gpu->is_free_measured) {
        double times = (double)failure->bytes / (double)evidence->gpu->total_bytes;
        EVIDENCE(*finding, "The allocation is %s the whole GPU, so freeing memory cannot help.",
                 times < 1.1 ? "larger than" : format("%.1f times", times));
        FUTILE(*finding, "%smore GPUs. One buffer must fit on one GPU.",
               account->rows[ROW_CACHE] ? "a smaller KV cache, or " : "");
    }
}

static void offer_deletion(struct finding *finding, const struct evidence *evidence)
{
    FIX(*finding, replayed(CHANGE_RELEASE_HOLDER, 0),
        "Delete the last result of %s before it runs again.",
        stack_outer_title(evidence->failure->process, evidence->failure->stack));
}

static void offer_fixes(struct finding *finding, const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct spike *spike = &account->spike;
    uint64_t wanted_bytes = offer_wanted_bytes(account);
    if (evidence->fraction_flag && !evidence_cache_bytes(evidence))
        FUTILE(*finding, "%s. No KV cache had been made yet.", evidence->fraction_flag);
    if (replan_applies(evidence) && replan_offer(finding, account))
        return;
    /* A fraction costs only cache, but a context length costs more than an image's detail. */
    bool is_cache_first = evidence->fraction_flag && spike->part != PHASE_LLM_ACTIVATIONS;
    /* A larger batch has raised all that a training step saves, and not only its logits. */
    bool is_input_first =
        spike->kind == NEED_LOGITS && spike->is_unusual && account->forecast.purpose.is_training &&
        2 * account->forecast.peak.kind_bytes[NEED_LOGITS] < account->forecast.peak.bytes;
    bool is_stale = spike->stale_bytes >= account->deficit.likely_bytes && !spike->is_unusual &&
                    account->forecast.earlier;
    if (is_stale && spike->kind == NEED_PLAIN)
        offer_deletion(finding, evidence);
    if (is_input_first)
        less_work_by_input(finding, account);
    if (spike->kind == NEED_LOGITS)
        less_work_by_logits(finding, account);
    else if (spike->kind == NEED_OUTSIDE)
        less_work_by_pieces(finding, account);
    else if (is_cache_first)
        offer_smaller_cache(finding, account, wanted_bytes);
    if (spike->kind == NEED_PLAIN || !finding->fixes.count)
        less_work_by_input(finding, account);
    if (is_stale && spike->kind != NEED_PLAIN)
        offer_deletion(finding, evidence);
    if (spike->kind == NEED_PLAIN && !is_cache_first && evidence->setup->engine)
        offer_smaller_cache(finding, account, wanted_bytes);
    if (spike->part == PHASE_VISION_ACTIVATIONS)
        offer_remedy(finding, account, VISION_ON_CPU, (double)wanted_bytes,
                     estimated(CHANGE_OFFLOAD_WEIGHTS, 0));
    if (spike->part == PHASE_VISION_ACTIVATIONS)
        replan_offer_profile(finding, account);
}

static void tell_of_layer_outputs(struct finding *finding, const struct account *account)
{
    uint64_t bytes = less_work_layer_outputs(account, NEED_PLAIN);
    if (bytes < account->forecast.peak.bytes / 5)
        return;
    EVIDENCE(*finding, "It keeps a tensor from each layer, about %s in all.", BYTES(bytes));
    if (bytes >= account->deficit.likely_bytes)
        FIX(*finding, estimated(CHANGE_RELEASE_HOLDER, 0),
            "Keep only the layers' outputs that you need: output_hidden_states=True keeps them "
            "all.");
}

struct finding find_input_spike(const struct account *account)
{
    const struct spike *spike = &account->spike;
    if (!is_spike(account))
        return NO_FINDING;
    const char *subject = subject_of(account);
    bool is_starting = stage_is_start_up(account->evidence->failure->label.stage);
    const char *summary =
        spike->kind == NEED_LOGITS
            ? "Logits over the whole vocabulary, for many positions at once, did not fit."
        : is_starting ? format("%s needs more at start-up than the GPU has left.", subject)
        : !spike->is_unusual
            ? format("%s needed more for this input than the GPU had left.", subject)
        : 2 * spike->peak_bytes < 3 * spike->earlier.serving_bytes
            ? format("%s needed more for this input than for any before it.", subject)
            : format("%s needed far more for this input than %s.", subject,
                     spike->earlier.serving_bytes ? "is usual in this run" : "it did at start-up");
    struct finding finding = {spike_id(spike->kind, spike->part),
                              summary,
                              is_starting ? "this pass" : "this input",
                              standing_of(account),
                              spike->rise_bytes,
                              spike->saved_bytes + spike->input_bytes +
                                  account->rows[ROW_STRANDED] +
                                  account_waste_of(account->forecast.peak.bytes),
                              .is_own_need = true};
    finding.pass_bytes = spike->rise_bytes;
    finding.is_sure = spike->is_unusual && spike->rise_bytes >= spike->saved_bytes &&
                      spike->peak_bytes >=
                          2 * larger(spike->earlier.serving_bytes, spike->earlier.start_up_bytes);
    describe(&finding, account);
    offer_fixes(&finding, account);
    tell_of_layer_outputs(&finding, account);
    return finding;
}
