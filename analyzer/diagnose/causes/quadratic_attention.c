/* quadratic-attention: the large request is an attention matrix. */
#include "analyzer/diagnose/findings.h"

void find_quadratic_attention(struct postmortem *report, const struct scene *scene)
{
    if (!scene_is_full(scene) || !scene_is_quadratic(scene) ||
        finding_exists(report, OUTSIDE_CAUSES))
        return;
    struct spike spike = scene_spike(scene, scene_phase(scene));
    bool is_vision = scene_phase(scene) == PHASE_VISION_ACTIVATIONS,
         is_first = !report->findings.count;
    struct finding *finding = finding_add(
        report, "quadratic-attention",
        "The request is for an attention matrix, which grows with the square of the input.");
    EVIDENCE(finding, "%s is the size of one over about %llu %s.", BYTES(scene->failure->bytes),
             (unsigned long long)scene_matrix_rows(scene), is_vision ? "patches" : "tokens");
    if (is_first)
        finding_describe_spike(finding, scene, scene_phase(scene), &spike);
    if (!finding_advise(report, scene, FLASH_ATTENTION, 0))
        FIX(finding, "Use flash attention, which never builds the matrix, if a newer version or "
                     "build has it for this model.");
    if (is_first)
        FIX(finding, "Or cut the input to about %.0f%%.", 100 * spike_fitting_share(scene, &spike));
}
