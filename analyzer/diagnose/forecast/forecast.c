/* Takes the future from the best source that there is: an earlier pass, an earlier layer, or a
 * guess. */
#include "analyzer/diagnose/forecast/forecast.h"

#include "analyzer/diagnose/forecast/earlier_call.h"
#include "analyzer/diagnose/forecast/earlier_layer.h"
#include "analyzer/diagnose/forecast/earlier_pass.h"
#include "analyzer/diagnose/forecast/first_step.h"
#include "analyzer/diagnose/forecast/guess.h"
#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/measure/stack_names.h"

enum {
    UNSEEN_SHARE = 5 /* of the weights so far, that a load of unknown size is taken to lack */
};

static void add_failed(const struct evidence *evidence, struct forecast *forecast)
{
    *LIST_ADD(forecast->needs) =
        (struct need){evidence_failed_bytes(evidence), USE_IS_LIVE, evidence->failure->stack,
                      evidence_phase(evidence),        NEED_FIXED,  .is_saved = false};
}

/* Generating takes an output head. An earlier pass shows whether one runs; failing that, the
 * checkpoint or the model's class shows whether there is one. */
static bool has_no_head(const struct evidence *evidence, const struct forecast *forecast,
                        bool has_head_run)
{
    const struct work *work = evidence->work;
    if (has_head_run || forecast->earlier)
        return !has_head_run;
    const struct failure *failure = evidence->failure;
    const char *class_name =
        catalog_string(evidence_catalog(evidence), work->rounds.now.model_class);
    /* Such a model may be built on one that has a head, and never call that. */
    if (text_matches("*Embed*|*Encoder|*Retriev*|*Rerank*|*Classifi*|*Reward*", class_name))
        return true;
    if (stack_mentions(failure->process, failure->stack, "*CausalLM|*Generation|*LMHead*",
                       SIZE_MAX))
        return false;
    bool has_files = false, has_head = false;
    FOR_EACH (load, work->loads.all) {
        has_files |= load->held_bytes && load->files.bytes;
        has_head |= load->held_bytes && load->files.has_head;
    }
    return (has_files && !has_head) ||
           (evidence->setup->engine && text_matches("*Model", class_name));
}

static void forecast_round(const struct evidence *evidence, struct forecast *forecast)
{
    const struct round *round = &evidence->work->rounds.now;
    bool has_head_run;
    forecast->needs =
        needs_of_round(evidence, round, forecast->purpose.is_recording, &has_head_run);
    if (!round->count || round->uses[round->count - 1].step != evidence->failure->step)
        add_failed(evidence, forecast);
    forecast->failed = (uint32_t)forecast->needs.count - 1;
    for (const struct need *need = forecast->needs.items; need < forecast_failed(forecast); need++)
        forecast->held_bytes += need->death == USE_IS_LIVE ? need->bytes : 0;

    struct earlier_pass earlier =
        earlier_pass_extend(evidence, &forecast->needs, forecast->purpose.is_recording);
    has_head_run |= earlier.has_head;
    if (earlier.round) {
        forecast->source = FORECAST_BY_PASS;
        forecast->earlier = earlier.round;
        forecast->growth = earlier.growth;
    } else if (earlier_call_repeat(evidence, forecast) ||
               earlier_layer_repeat(evidence, forecast)) {
        forecast->source = FORECAST_BY_LAYER;
        if (forecast->purpose.is_training) /* other stages, the loss and the backward pass follow */
            future_add_possible(forecast, forecast->held_bytes / 2, NEED_PLAIN);
    } else if (evidence_has_tensors(evidence) ||
               !evidence->setup
                    ->engine) { /* the other engines ask for their whole buffer at once */
        forecast->source = FORECAST_GUESSED;
        guess_rest(evidence, forecast);
    }
    forecast->is_cache_unused = round->site && !future_appends_to_cache(forecast) &&
                                !forecast->purpose.generates && !forecast->purpose.is_recording &&
                                !evidence_held_cache_bytes(evidence) &&
                                has_no_head(evidence, forecast, has_head_run);
    if (forecast->purpose.is_training &&
        (!earlier.round || forecast_failed(forecast)->kind != NEED_OPTIMIZER))
        first_step_complete(evidence, forecast);
}

/* What the failed allocation's line has filled the GPU with, for several callers, in a script that
 * has no model to see. */
static uint64_t set_up_bytes(const struct evidence *evidence)
{
    const struct catalog *catalog = evidence_catalog(evidence);
    uint64_t bytes = 0, count = 0;
    if (evidence->work->rounds.has_seen_model || evidence->failure->memory != VLMT_TORCH ||
        evidence_phase(evidence) != PHASE_UNKNOWN)
        return 0;
    uint32_t line = stack_line(catalog, evidence->failure->stack);
    FOR_EACH (holder, evidence->gpu->holders) {
        if (holder->process == evidence->failure->process &&
            stack_line(catalog, holder->stack) == line) {
            bytes += holder->bytes;
            count++;
        }
    }
    return count >= 2 && percent_of(bytes, evidence_capacity_bytes(evidence)) > 75 ? bytes : 0;
}

struct forecast forecast_make(const struct evidence *evidence)
{
    const struct work *work = evidence->work;
    struct forecast forecast = {purpose_of(evidence), .growth = 1};
    if (work->is_loading || work->is_setting_aside) {
        add_failed(evidence, &forecast);
        future_add(&forecast,
                   work->is_loading ? loading_weights_to_come(evidence)
                                    : loading_cache_to_come(evidence),
                   NEED_FIXED);
        if (work->is_loading && !loading_final_bytes(evidence)) {
            forecast.source = FORECAST_GUESSED;
            future_add(&forecast,
                       loading_reached_bytes(evidence) /
                           (loading_is_converting(evidence) ? 2 * UNSEEN_SHARE : UNSEEN_SHARE),
                       NEED_FIXED);
        }
    } else {
        forecast_round(evidence, &forecast);
        uint64_t made_bytes = set_up_bytes(evidence);
        forecast.is_setting_up = made_bytes;
        future_add(&forecast, made_bytes / UNSEEN_SHARE, NEED_FIXED);
    }
    /* An engine without tensors makes its buffers, and then loads the vision model. */
    if (!work->is_loading && !work->is_setting_aside && !evidence_has_tensors(evidence) &&
        evidence_phase(evidence) == PHASE_LLM_ACTIVATIONS &&
        stage_is_start_up(evidence->failure->label.stage) &&
        !evidence->gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS])
        future_add(&forecast, evidence->model->projector_bytes, NEED_FIXED);
    /* Graphs are captured for one size after another, and how many there are to be is unknown. */
    if (evidence_phase(evidence) == PHASE_CUDA_GRAPHS)
        future_add(&forecast, evidence->gpu->usage.phase_bytes[PHASE_CUDA_GRAPHS], NEED_FIXED);
    forecast.peak = what_if(forecast.needs, &(struct edit){0});
    return forecast;
}
