/* prefill-spike: the LLM's activations rose with the tokens in a batch. */
#include "analyzer/diagnose/findings.h"

void find_prefill_spike(struct postmortem *report, const struct scene *scene)
{
    struct spike spike = scene_spike(scene, PHASE_LLM_ACTIVATIONS);
    if (!is_spike(scene, PHASE_LLM_ACTIVATIONS, &spike) ||
        finding_exists(report, OUTSIDE_CAUSES
                       "|*-spike|quadratic-attention|graph-capture|weights-too-large|wide-weights"))
        return;
    /* Many small requests that are never released are no batch. */
    FOR_EACH (holder, scene->gpu->holders)
        if (holder->label.phase == PHASE_LLM_ACTIVATIONS && holder->count >= 16 &&
            holder->bytes > spike.need_bytes / 2)
            return;
    struct finding *finding =
        finding_add(report, "prefill-spike",
                    "The language model's activations for one batch of tokens did not fit.");
    finding_describe_spike(finding, scene, PHASE_LLM_ACTIVATIONS, &spike);
    double share = spike_fitting_share(scene, &spike);
    if (!finding_advise(report, scene, SMALLER_BATCH, share))
        FIX(finding,
            "Prefill fewer tokens at once, about %.0f%% of these: a smaller batch, or chunks.",
            100 * share);
    finding_shrink_cache(report, scene, spike.missing_bytes);
}
