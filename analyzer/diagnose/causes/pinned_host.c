/* pinned-host: the call that failed asked for the host's memory, not the GPU's. */
#include "analyzer/diagnose/cause.h"

void find_pinned_host(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    if (!failure || !memory_is_on_host(failure->memory))
        return;
    struct finding *finding = finding_add(
        diagnosis, "pinned-host", "The host ran out of memory that CUDA can pin; the GPU did not.");
    EVIDENCE(finding, "The request was for %s of pinned host memory.", BYTES(failure->bytes));
    EVIDENCE(finding, "The process had pinned %s at most.",
             BYTES(failure->process->ledger->counts.pinned_peak_bytes));
    if (failure->host.total_bytes)
        EVIDENCE(finding, "The host had %s available.", BYTES(failure->host.available_bytes));
    if (evidence->gpu->is_free_measured)
        EVIDENCE(finding, "The GPU had %s free.", BYTES(evidence->gpu->free_bytes));
    finding_advise(diagnosis, evidence, LESS_PINNED, 0);
    FIX(finding, "Give the host or the container more memory, or offload and swap less to it.");
    FUTILE(finding, "any flag for the GPU's memory.");
}
