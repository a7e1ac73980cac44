/* idle-gpus: the model does not fit, and visible GPUs hold nothing. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/remedies/more_gpus.h"

void find_idle_gpus(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    uint64_t idle = more_gpus_idle(evidence);
    if (!idle || !finding_exists(diagnosis, "weights-too-large"))
        return;
    struct finding *finding = finding_add(
        diagnosis, "idle-gpus", "Other GPUs were visible, and the launch put nothing on them.");
    EVIDENCE(finding, "It used %llu of %llu.", (unsigned long long)more_gpus_busy(evidence),
             (unsigned long long)(more_gpus_busy(evidence) + idle));
    if (!more_gpus_to_spread(evidence) && !more_gpus_stages(evidence))
        FUTILE(finding, "using all %llu GPUs. The model takes at least %llu.",
               (unsigned long long)(more_gpus_busy(evidence) + idle),
               (unsigned long long)more_gpus_needed(evidence));
    else if (more_gpus_to_spread(evidence))
        finding_advise(diagnosis, evidence, USE_GPUS, (double)more_gpus_to_spread(evidence));
}
