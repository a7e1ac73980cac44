/* prefill-spike: the LLM's activations rose with the tokens in a batch. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/causes/spikes.h"

void find_prefill_spike(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    struct spike spike = evidence_spike(evidence, PHASE_LLM_ACTIVATIONS);
    if (!is_spike(evidence, PHASE_LLM_ACTIVATIONS, &spike) ||
        finding_exists(diagnosis, OUTSIDE_CAUSES
                       "|*-spike|quadratic-attention|graph-capture|weights-too-large|wide-weights"))
        return;
    /* Many small requests that are never released are no batch. */
    FOR_EACH (holder, evidence->gpu->holders)
        if (holder->label.phase == PHASE_LLM_ACTIVATIONS && holder->count >= 16 &&
            holder->bytes > spike.need_bytes / 2)
            return;
    struct finding *finding =
        finding_add(diagnosis, "prefill-spike",
                    "The language model's activations for one batch of tokens did not fit.");
    finding_describe_spike(finding, evidence, PHASE_LLM_ACTIVATIONS, &spike);
    double share = spike_fitting_share(evidence, &spike);
    if (!finding_advise(diagnosis, evidence, SMALLER_BATCH, share))
        FIX(finding,
            "Prefill fewer tokens at once, about %.0f%% of these: a smaller batch, or chunks.",
            100 * share);
    finding_shrink_cache(diagnosis, evidence, spike.missing_bytes);
}
