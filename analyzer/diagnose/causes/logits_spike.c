/* logits-spike: the request is in the output head or the sampler. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/causes/spikes.h"

static bool is_logits(const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    uint64_t row_bytes = 2 * evidence->model->vocabulary;
    if (!phase_is_activations(evidence_phase(evidence)) &&
        evidence_phase(evidence) != PHASE_UNKNOWN)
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
            evidence_phase(evidence) != PHASE_VISION_ACTIVATIONS);
}

void find_logits_spike(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    if (!evidence_is_full(evidence) || !is_logits(evidence) ||
        finding_exists(diagnosis, OUTSIDE_CAUSES
                       "|graph-capture|vision-spike|quadratic-attention|weights-too-large"))
        return;
    const struct failure *failure = evidence->failure;
    enum phase phase = evidence_phase(evidence);
    struct spike spike = evidence_spike(evidence, phase);
    if (failure->bytes < smaller(128 * MIB, evidence->gpu->total_bytes / 100) ||
        (!stage_is_start_up(failure->label.stage) && spike.peak_bytes <= spike.survived_bytes))
        return;
    struct finding *finding =
        finding_add(diagnosis, "logits-spike",
                    "Logits over the whole vocabulary, for many positions at once, did not fit.");
    EVIDENCE(finding, "The request is from %s.",
             stack_inner_title(failure->process, failure->stack));
    finding_describe_spike(finding, evidence, phase, &spike);
    if (stage_is_start_up(failure->label.stage))
        finding_advise(diagnosis, evidence, FEWER_SEQUENCES, spike_fitting_share(evidence, &spike));
    finding_shrink_cache(diagnosis, evidence, spike.missing_bytes);
    if (!finding_advise(diagnosis, evidence, LAST_LOGITS, 0))
        FIX(finding, "Ask for no prompt logprobs, keep only the last position's logits, or run "
                     "fewer sequences at once.");
}
