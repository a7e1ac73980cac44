/* quadratic-attention: the large request is an attention matrix. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/causes/spikes.h"

void find_quadratic_attention(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    if (!evidence_is_full(evidence) || !evidence_is_quadratic(evidence) ||
        finding_exists(diagnosis, OUTSIDE_CAUSES))
        return;
    struct spike spike = evidence_spike(evidence, evidence_phase(evidence));
    bool is_vision = evidence_phase(evidence) == PHASE_VISION_ACTIVATIONS,
         is_first = !diagnosis->findings.count;
    struct finding *finding = finding_add(
        diagnosis, "quadratic-attention",
        "The request is for an attention matrix, which grows with the square of the input.");
    EVIDENCE(finding, "%s is the size of one over about %llu %s.", BYTES(evidence->failure->bytes),
             (unsigned long long)evidence_matrix_rows(evidence), is_vision ? "patches" : "tokens");
    if (is_first)
        finding_describe_spike(finding, evidence, evidence_phase(evidence), &spike);
    if (!finding_advise(diagnosis, evidence, FLASH_ATTENTION, 0))
        FIX(finding, "Use flash attention, which never builds the matrix, if a newer version or "
                     "build has it for this model.");
    if (is_first)
        FIX(finding, "Or cut the input to about %.0f%%.",
            100 * spike_fitting_share(evidence, &spike));
}
