/* Names the phase that failed, unless that is innocent beside another. */
#include "analyzer/diagnose/spike.h"

#include "analyzer/measure/stack_names.h"

/* Whether the cache is that of earlier passes, and this one's input is much like theirs. */
static bool only_appends(const struct forecast *forecast)
{
    return future_appends_to_cache(forecast) && forecast->earlier && forecast->growth < 1.5 &&
           (forecast_failed(forecast)->kind == NEED_CACHE ||
            2 * forecast->peak.kind_bytes[NEED_CACHE] > forecast->peak.bytes);
}

static enum phase choose_phase(const struct evidence *evidence, const struct forecast *forecast)
{
    const struct need *failed = forecast_failed(forecast);
    const uint64_t *peaks = forecast->peak.phase_bytes;
    uint64_t live[PHASE_COUNT] = {0};
    for (const struct need *need = forecast->needs.items; need < failed; need++)
        live[need->phase] +=
            need->death > forecast->failed && need_follows_input(need) ? need->bytes : 0;

    enum phase chosen = failed->phase;
    uint64_t chosen_bytes = need_follows_input(failed) ? peaks[chosen] : 0;
    bool serves_a_model = failed->kind == NEED_CACHE || failed->phase == PHASE_GRADIENTS ||
                          (failed->kind == NEED_LOGITS && chosen == PHASE_UNKNOWN) || !chosen_bytes;
    if (serves_a_model) {
        chosen = failed->kind == NEED_LOGITS ? chosen : PHASE_COUNT;
        chosen_bytes = 0;
    }
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (phase_is_activations(phase) && live[phase] > chosen_bytes) {
            chosen = phase;
            chosen_bytes = live[phase];
        }
    }
    /* Beside so large a KV cache, the activations are not what rose. */
    return (forecast->peak.kind_bytes[NEED_CACHE] > 32 * chosen_bytes ||
            future_cache_outgrows_input(evidence, forecast) || only_appends(forecast)) &&
                   !forecast->is_cache_unused
               ? PHASE_COUNT
               : chosen;
}

static bool has_run_before(const struct evidence *evidence, const struct forecast *forecast)
{
    const struct need *failed = forecast_failed(forecast);
    FOR_EACH (need, forecast->needs)
        if (need->stack == failed->stack && (need + 3 < failed || need > failed + 3) &&
            forecast->source != FORECAST_GUESSED)
            return true;
    return role_is_within(evidence_role(evidence, failed->stack), FRAME_ATTENTION);
}

/* A program with no modules still has a model: its lines run again and again, and none stands out.
 */
static enum need_kind choose_kind(const struct evidence *evidence, const struct forecast *forecast,
                                  enum phase phase)
{
    const struct need *failed = forecast_failed(forecast);
    uint64_t bytes = forecast->peak.kind_bytes[failed->kind];
    if (failed->kind == NEED_LOGITS && 4 * bytes >= forecast->peak.bytes)
        return NEED_LOGITS;
    if (failed->kind != NEED_OUTSIDE || failed->phase != phase ||
        2 * bytes < forecast->peak.phase_bytes[phase])
        return NEED_PLAIN;
    /* Between a model's pass and its backward pass lies its loss. */
    if (forecast->purpose.is_training && evidence->work->rounds.now.site)
        return NEED_PLAIN;
    bool stands_out =
        failed->bytes > 2 * forecast->held_bytes && !has_run_before(evidence, forecast);
    bool has_module = evidence->work->rounds.has_seen_model;
    FOR_EACH (load, evidence->work->loads.all)
        has_module |= load->class_name != 0;
    return has_module || stands_out ? NEED_OUTSIDE : NEED_PLAIN;
}

static bool has_linear_layers(const struct evidence *evidence, const struct forecast *forecast)
{
    for (const struct need *need = forecast->needs.items; need <= forecast_failed(forecast); need++)
        if (stack_mentions(evidence->failure->process, need->stack, "*Linear|*LayerNorm|*RMSNorm",
                           2))
            return true;
    return false;
}

/* A model that no rule knows is told by what it is given. What is given text or pictures may also
 * make sound or pictures of them, and then has convolutions where a tower has linear layers. */
static enum phase part_of_own_model(const struct evidence *evidence,
                                    const struct forecast *forecast)
{
    const struct round *round = &evidence->work->rounds.now;
    const struct catalog *catalog = evidence_catalog(evidence);
    enum input_kind kind = pass_input_of(round, catalog, PHASE_ACTIVATIONS).kind;
    const char *class_name = catalog_string(catalog, round->model_class);
    if (!round->site || forecast->purpose.is_training ||
        pass_input_has(round, catalog, "t|timestep*|noise*|sigma*|*latent*"))
        return PHASE_ACTIVATIONS;
    if (kind == INPUT_AUDIO)
        return PHASE_AUDIO_ACTIVATIONS;
    if (!has_linear_layers(evidence, forecast))
        return PHASE_ACTIVATIONS;
    if (kind == INPUT_IMAGE || kind == INPUT_VIDEO)
        return PHASE_VISION_ACTIVATIONS;
    bool keeps_a_cache = pass_input_has(round, catalog, "past*|*kv*|*cache*") ||
                         forecast->peak.kind_bytes[NEED_CACHE];
    return (keeps_a_cache && !text_matches("*Encoder", class_name)) ||
                   text_matches("*Decoder|*Text*|*Caption*", class_name)
               ? PHASE_LLM_ACTIVATIONS
               : PHASE_ACTIVATIONS;
}

static enum phase choose_part(const struct evidence *evidence, const struct forecast *forecast,
                              enum phase phase)
{
    const struct catalog *catalog = evidence_catalog(evidence);
    struct verdict verdict = catalog_stack(catalog, evidence->failure->stack)->verdict;
    bool is_no_tower = verdict.said[VERB_PART] && verdict_value(verdict, VERB_PART) == PART_NONE;
    if (phase != evidence_phase(evidence) ||
        (phase != PHASE_ACTIVATIONS && phase != PHASE_LLM_ACTIVATIONS))
        return phase;
    uint32_t owner;
    enum phase part = pass_input_part(&evidence->work->rounds.now, catalog, &owner);
    if (part == PHASE_UNKNOWN && phase == PHASE_ACTIVATIONS && !is_no_tower)
        return part_of_own_model(evidence, forecast);
    if (part == PHASE_UNKNOWN ||
        (phase == PHASE_ACTIVATIONS ? is_no_tower && part != PHASE_LLM_ACTIVATIONS
                                    : owner == evidence->work->rounds.now.model_class))
        return phase;
    return part;
}

static uint64_t stale_bytes(const struct evidence *evidence)
{
    uint64_t bytes = 0;
    FOR_EACH (kept, evidence->work->kept)
        if (kept_is_last_result(kept, evidence->failure))
            bytes += kept->bytes;
    return bytes;
}

static uint64_t input_bytes(const struct evidence *evidence)
{
    uint64_t bytes = 0;
    FOR_EACH (kept, evidence->work->kept)
        if (kept->rounds == 1 && !kept->is_set_up && kept_is_input(kept, &evidence->work->rounds) &&
            (kept->label.phase == PHASE_UNKNOWN || phase_is_activations(kept->label.phase)))
            bytes += kept->bytes;
    return bytes;
}

static uint64_t times(uint64_t bytes, double factor)
{
    double product = (double)bytes * factor;
    return product < (double)RECORD_MAX_BYTES ? (uint64_t)product : RECORD_MAX_BYTES;
}

/* Passes with and without autograd are compared by their inputs. */
static void make_comparable(struct spike *spike, const struct forecast *forecast)
{
    struct earlier_peaks *earlier = &spike->earlier;
    uint64_t then_bytes = forecast->earlier->peak_phase_bytes[spike->phase];
    if (!then_bytes || forecast->growth <= 0)
        return;
    uint64_t like_bytes = times(spike->peak_bytes, 1 / forecast->growth);
    if (like_bytes <= then_bytes)
        return;
    double usual_share =
        earlier->serving_bytes ? (double)earlier->usual_bytes / (double)earlier->serving_bytes : 0;
    if (forecast->earlier->is_start_up) {
        keep_larger(&earlier->start_up_bytes, like_bytes);
    } else {
        keep_larger(&earlier->serving_bytes, like_bytes);
        earlier->usual_bytes = times(earlier->serving_bytes, usual_share);
    }
}

static bool has_line(const struct rounds *rounds, const struct round *round, uint64_t line)
{
    for (const struct use *use = round->uses; use < round->uses + round->count; use++)
        if (stack_role(rounds->roles, use->stack)->line == line)
            return true;
    return false;
}

/* What prepares a pass, or one part of a model that is called by itself, is no pass to compare
 * with. */
static bool has_earlier_like(const struct evidence *evidence, const struct forecast *forecast,
                             enum phase phase)
{
    const struct rounds *rounds = &evidence->work->rounds;
    const struct need *largest = forecast_failed(forecast);
    if (forecast->earlier || !evidence_has_tensors(evidence) || evidence->fraction_flag)
        return true;
    for (const struct need *need = forecast->needs.items; need < forecast_failed(forecast); need++)
        largest = need->phase == phase && (largest->phase != phase || need->bytes > largest->bytes)
                      ? need
                      : largest;
    uint64_t line = stack_role(rounds->roles, largest->stack)->line,
             failed_line = stack_role(rounds->roles, forecast_failed(forecast)->stack)->line;
    FOR_EACH (round, rounds->highest)
        if (has_line(rounds, round, failed_line) && has_line(rounds, round, line))
            return true;
    return false;
}

/* A step of training may follow a pass of the same size that had autograd off. */
static bool is_input_as_before(const struct evidence *evidence, const struct spike *spike)
{
    struct pass_input largest = inputs_largest(&evidence->work->inputs, &spike->input);
    return spike->input.tokens && spike->input.tokens <= largest.tokens;
}

static bool is_image_as_before(const struct evidence *evidence, const struct pass_input *input)
{
    struct pass_input largest = inputs_largest(&evidence->work->inputs, input);
    return input->width && input->width == largest.width && input->height == largest.height &&
           input->items == largest.items;
}

/* Start-up tries the largest image and the most logits, but a prompt of any length. */
static bool is_unusual(const struct spike *spike, bool is_squared)
{
    bool trusts_start_up = spike->part == PHASE_VISION_ACTIVATIONS ||
                           spike->part == PHASE_AUDIO_ACTIVATIONS || spike->kind == NEED_LOGITS;
    uint64_t usual_bytes =
        larger(spike->earlier.usual_bytes,
               trusts_start_up || spike->earlier.usual_bytes ? spike->earlier.start_up_bytes : 0);
    return spike->rise_bytes && usual_bytes >= MIB &&
           spike->peak_bytes >= usual_bytes + usual_bytes / (is_squared ? 1 : 2);
}

struct spike spike_of(const struct evidence *evidence, const struct forecast *forecast)
{
    const struct rounds *rounds = &evidence->work->rounds;
    struct spike spike = {choose_phase(evidence, forecast), .kind = NEED_PLAIN};
    if (spike.phase == PHASE_COUNT)
        return spike;
    spike.kind = choose_kind(evidence, forecast, spike.phase);
    spike.part = choose_part(evidence, forecast, spike.phase);
    spike.peak_bytes = forecast->peak.phase_bytes[spike.phase];
    spike.earlier = rounds_earlier_peaks(rounds, spike.phase);
    /* A warm-up makes the most logits that the settings allow, and with the KV cache in the way. */
    if (spike.kind == NEED_LOGITS && stage_is_start_up(evidence->failure->label.stage))
        spike.earlier = (struct earlier_peaks){0};
    if (!has_earlier_like(evidence, forecast, spike.phase))
        spike.earlier = (struct earlier_peaks){0};
    spike.input = inputs_failed(&evidence->work->inputs, &rounds->now, evidence_catalog(evidence),
                                spike.part);
    bool saves_in_vain = forecast->purpose.is_recording && !forecast->purpose.is_training;
    if (forecast->purpose.is_training && forecast->earlier &&
        evidence_role(evidence, forecast->earlier->uses[0].stack)->grad_mode == GRAD_OFF)
        spike.earlier = (struct earlier_peaks){0}; /* it says nothing of what a step needs */
    else if (forecast->purpose.is_recording && forecast->earlier)
        make_comparable(&spike, forecast);

    uint64_t highest_bytes = larger(spike.earlier.start_up_bytes, spike.earlier.serving_bytes);
    spike.rise_bytes = spike.stale_bytes = stale_bytes(evidence);
    if (spike.peak_bytes <= highest_bytes + highest_bytes / 100)
        return spike;
    /* All else that follows the input rose with it. */
    struct edit only_input = {
        .kind_cuts = {
            [NEED_GRADIENT] = 1, [NEED_OPTIMIZER] = 1, [NEED_CAST] = 1, [NEED_FIXED] = 1}};
    uint64_t whole_bytes = what_if(forecast->needs, &only_input).bytes;
    double risen_share = 1 - (double)highest_bytes / (double)spike.peak_bytes;
    uint64_t rise_bytes = times(whole_bytes, risen_share);
    only_input.stops_saving = saves_in_vain;
    only_input.kind_cuts[NEED_CACHE] = forecast->is_cache_unused;
    only_input.kind_cuts[NEED_MATRIX] =
        spike.part != PHASE_VISION_ACTIVATIONS &&
        2 * forecast->peak.kind_bytes[NEED_MATRIX] > spike.peak_bytes;
    spike.rise_bytes = larger(times(what_if(forecast->needs, &only_input).bytes, risen_share), 1);
    spike.saved_bytes = less_by(rise_bytes, spike.rise_bytes);
    spike.is_unusual =
        !(forecast->purpose.is_training && is_input_as_before(evidence, &spike)) &&
        is_unusual(&spike, 2 * forecast->peak.kind_bytes[NEED_MATRIX] > spike.peak_bytes &&
                               evidence_has_tensors(evidence));
    /* Something else has grown, such as the prompts that go with the image. */
    if (spike.is_unusual && spike.part == PHASE_ACTIVATIONS &&
        is_image_as_before(evidence, &spike.input) && !forecast->purpose.is_recording)
        spike.input = (struct pass_input){0};
    spike.rise_bytes += spike.stale_bytes;
    spike.input_bytes = spike.is_unusual ? input_bytes(evidence) : 0;
    return spike;
}

const char *spike_id(enum need_kind kind, enum phase part)
{
    return kind == NEED_LOGITS                ? "logits-spike"
           : kind == NEED_OUTSIDE             ? "large-request"
           : part == PHASE_VISION_ACTIVATIONS ? "vision-spike"
           : part == PHASE_AUDIO_ACTIVATIONS  ? "audio-spike"
           : part == PHASE_LLM_ACTIVATIONS    ? "prefill-spike"
                                              : "activation-spike";
}
