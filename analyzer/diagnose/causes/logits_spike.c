/* logits-spike: the request is in the output head or the sampler. */
#include "analyzer/diagnose/findings.h"

static bool is_logits(const struct scene *scene)
{
    const struct failure *failure = scene->failure;
    uint64_t row_bytes = 2 * scene->model->vocabulary;
    if (!phase_is_activations(scene_phase(scene)) && scene_phase(scene) != PHASE_UNKNOWN)
        return false;
    /* In transformers the head is a plain Linear, called by the outermost model. */
    return stack_mentions(
               failure->process, failure->stack,
               "*logits*|*Logits*|*logprob*|*lm_head*|*Sampler|*sampler*|*cross_entropy*", 6) ||
           (stack_mentions(failure->process, failure->stack, "Linear", 1) &&
            stack_mentions(failure->process, failure->stack,
                           "*ForCausalLM|*ForConditionalGeneration|*LMHeadModel", 2)) ||
           (row_bytes > 2 * 10000 && row_bytes & (row_bytes - 1) &&
            failure->bytes % row_bytes == 0 && failure->process->ledger->counts.tensors &&
            scene_phase(scene) != PHASE_VISION_ACTIVATIONS);
}

void find_logits_spike(struct postmortem *report, const struct scene *scene)
{
    if (!scene_is_full(scene) || !is_logits(scene) ||
        finding_exists(report, OUTSIDE_CAUSES
                       "|graph-capture|vision-spike|quadratic-attention|weights-too-large"))
        return;
    const struct failure *failure = scene->failure;
    enum phase phase = scene_phase(scene);
    struct spike spike = scene_spike(scene, phase);
    if (failure->bytes < smaller(128 * MIB, scene->gpu->total_bytes / 100) ||
        (!stage_is_start_up(failure->label.stage) && spike.peak_bytes <= spike.survived_bytes))
        return;
    struct finding *finding =
        finding_add(report, "logits-spike",
                    "Logits over the whole vocabulary, for many positions at once, did not fit.");
    EVIDENCE(finding, "The request is from %s.",
             stack_inner_title(failure->process, failure->stack));
    finding_describe_spike(finding, scene, phase, &spike);
    if (stage_is_start_up(failure->label.stage))
        finding_advise(report, scene, FEWER_SEQUENCES, spike_fitting_share(scene, &spike));
    finding_shrink_cache(report, scene, spike.missing_bytes);
    if (!finding_advise(report, scene, LAST_LOGITS, 0))
        FIX(finding, "Ask for no prompt logprobs, keep only the last position's logits, or run "
                     "fewer sequences at once.");
}
