/* weights-too-large: the weights alone fill the GPU, before any KV cache. */
#include <string.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"
#include "analyzer/diagnose/remedies/fewer_weights.h"
#include "analyzer/diagnose/remedies/more_gpus.h"

enum {
    NAMED_MODELS = 6
};

static void name_models(struct finding *finding, const struct evidence *evidence)
{
    size_t count = 0;
    FOR_EACH (load, evidence->work->loads.all) {
        bool is_current = load == loading_current(evidence);
        uint64_t bytes =
            is_current ? larger(loading_final_bytes(evidence), loading_reached_bytes(evidence))
                       : load->held_bytes;
        const char *class_name = catalog_string(evidence_catalog(evidence), load->class_name);
        if (percent_of_gpu(bytes, evidence->gpu) >= 1 && count++ < NAMED_MODELS)
            EVIDENCE(*finding, "%s, loaded from %s, %s %s.", *class_name ? class_name : "A model",
                     stack_outer_title(evidence->failure->process, load->stack),
                     is_current ? "needs" : "holds", BYTES(bytes));
    }
}

static void describe_load(struct finding *finding, const struct evidence *evidence,
                          uint64_t reached_bytes)
{
    const struct model *model = evidence->model;
    uint64_t capacity_bytes = evidence_capacity_bytes(evidence), loaded_bytes = 0;
    if (reached_bytes <= capacity_bytes)
        EVIDENCE(*finding, "They had reached %s when the GPU was full.", BYTES(reached_bytes));
    else
        EVIDENCE(*finding, "They %s %s, and the GPU has room for %s.",
                 loading_held_bytes(evidence) ? "had reached" : "asked at once for",
                 BYTES_BESIDE(reached_bytes, capacity_bytes),
                 BYTES_BESIDE(capacity_bytes, reached_bytes));
    for (size_t i = 0; i < evidence->gpu_count; i++)
        loaded_bytes += &evidence->gpus[i] == evidence->gpu
                            ? loading_held_bytes(evidence)
                            : usage_weights(&evidence->gpus[i].usage);
    uint64_t whole_bytes = larger(model->weight_bytes, loading_current(evidence)->files.bytes);
    if (loading_is_made_wide(evidence))
        EVIDENCE(*finding, "They are at 32 bits.");
    if (loading_model_count(evidence) > 1)
        return;
    if (!whole_bytes && loading_final_bytes(evidence))
        whole_bytes =
            loaded_bytes + evidence_failed_bytes(evidence) + loading_weights_to_come(evidence);
    if (whole_bytes && budget_ranks(evidence, ROLE_DATA_PARALLEL) > 1)
        EVIDENCE(*finding, "The whole model is %s%s, and each replica loads its own.",
                 model->is_estimate ? "about " : "", BYTES(whole_bytes));
    else if (whole_bytes >
             loaded_bytes + (model->is_estimate ? evidence_failed_bytes(evidence) : 0))
        EVIDENCE(*finding, "The whole model is %s%s: %s was still to come.",
                 model->is_estimate ? "about " : "", BYTES(whole_bytes),
                 BYTES(whole_bytes - loaded_bytes));
    else if (!whole_bytes)
        EVIDENCE(*finding, "The model's full size is unknown; report --model PATH would tell it.");
}

static const char *summary_of(const struct evidence *evidence)
{
    if (loading_is_extra(evidence))
        return format("The model's weights leave no room to load %s.",
                      evidence_phase(evidence) == PHASE_ADAPTERS ? "its adapters"
                                                                 : "the draft model");
    return loading_model_count(evidence) > 1
               ? "The models' weights together are too large for the GPUs in use."
               : "The model's weights are too large for the GPUs in use.";
}

struct finding find_weights_too_large(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    if (!account_is_full_of_weights(account))
        return NO_FINDING;
    bool is_loading = loading_current(evidence), is_several = loading_model_count(evidence) > 1;
    uint64_t held_bytes = loading_held_bytes(evidence),
             bytes = held_bytes + (is_loading ? account->forecast.peak.bytes : 0);
    struct finding finding = {
        "weights-too-large", summary_of(evidence), "the weights", STANDING_BASELINE, bytes,
        .is_own_need = true};
    if (loading_is_extra(evidence))
        EVIDENCE(finding, "They take %s, and that load had reached %s when the GPU was full.",
                 BYTES(held_bytes - loading_extra_bytes(evidence)),
                 BYTES(loading_extra_bytes(evidence) + evidence_failed_bytes(evidence)));
    else if (is_loading)
        describe_load(&finding, evidence, held_bytes + evidence_failed_bytes(evidence));
    else
        EVIDENCE(finding, "They take %s, and leave %s to work in.", BYTES(held_bytes),
                 BYTES(less_by(evidence_capacity_bytes(evidence), held_bytes)));
    if (is_several)
        name_models(&finding, evidence);
    else if (evidence->model->weight_bytes)
        EVIDENCE(finding, "With room to work, it takes at least %llu GPUs of this size.",
                 (unsigned long long)more_gpus_needed(evidence));
    if (evidence->model->projector_bytes && !evidence->gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS])
        EVIDENCE(finding, "The vision model, %s, has yet to load.",
                 BYTES(evidence->model->projector_bytes));
    /* A load of unknown size may have been only part of the way. */
    fewer_weights(&finding, account,
                  is_loading && !loading_final_bytes(evidence) ? bytes + bytes / 3 : bytes);
    if (loading_is_extra(evidence))
        FIX(finding, estimated(CHANGE_OTHER, 0), "%s",
            evidence_phase(evidence) == PHASE_ADAPTERS
                ? "Make room for fewer adapters at once, or for a lower rank."
                : "Serve without speculative decoding, or with a method that loads no model.");
    if (evidence->fraction_flag && is_loading)
        FUTILE(finding, "%s or a shorter context. They apply only after loading.",
               evidence->fraction_flag);
    return finding;
}
