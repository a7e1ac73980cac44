/* vision-spike: the vision encoder's activations rose far above what start-up had allowed for. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/causes/spikes.h"

void find_vision_spike(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    struct spike spike = evidence_spike(evidence, PHASE_VISION_ACTIVATIONS);
    if (!is_spike(evidence, PHASE_VISION_ACTIVATIONS, &spike) ||
        finding_exists(diagnosis, OUTSIDE_CAUSES
                       "|vision-unbudgeted|weights-too-large|wide-weights|graph-capture"))
        return;
    bool is_starting = stage_is_start_up(evidence->failure->label.stage);
    struct finding *finding = finding_add(
        diagnosis, "vision-spike",
        is_starting ? "The vision encoder's run at start-up needs more than the GPU has left."
        : spike.startup_bytes ? "An input's vision encoder needed far more than it did at start-up."
                              : "An input's vision encoder needed more than the GPU had left.");
    finding_describe_spike(finding, evidence, PHASE_VISION_ACTIVATIONS, &spike);
    if (launch_config_requested(evidence->setup, ROLE_SKIP_VISION_PROFILE))
        EVIDENCE(finding, "%s kept start-up from leaving room for it.",
                 launch_config_name(evidence->setup, ROLE_SKIP_VISION_PROFILE));

    /* A fraction costs only cache, but a context length costs more than an image's detail. */
    double share = spike_fitting_share(evidence, &spike);
    if (evidence->fraction_flag)
        finding_shrink_cache(diagnosis, evidence, spike.missing_bytes);
    if (!finding_advise(diagnosis, evidence, SMALLER_IMAGES, share))
        FIX(finding, "%s: the encoder must fit in %s. About %.0f%% of this input would.",
            is_starting ? "Lower the engine's limits on pixels, frames or images a prompt"
                        : "Use smaller images, fewer frames or fewer images a prompt",
            BYTES_BESIDE(spike.room_bytes, spike.need_bytes), 100 * share);
    finding_shrink_cache(diagnosis, evidence, spike.missing_bytes);
    finding_advise(diagnosis, evidence, VISION_ON_CPU, (double)spike.missing_bytes);
    if (evidence->fraction_flag && !evidence_cache_bytes(evidence))
        FUTILE(finding, "%s. No KV cache had been made yet.", evidence->fraction_flag);
}
