/* pinned-host: the call that failed asked for the host's memory, not the GPU's. */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_pinned_host(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct failure *failure = evidence->failure;
    struct finding finding = {"pinned-host",
                              "The host ran out of memory that CUDA can pin. The GPU did not.",
                              .standing = STANDING_CHANGED};
    if (failure->process->ledger->counts.pinned_peak_bytes >= MIB)
        EVIDENCE(finding, "The process had pinned %s at most.",
                 BYTES(failure->process->ledger->counts.pinned_peak_bytes));
    if (failure->host.total_bytes)
        EVIDENCE(finding, "The host had %s available.", BYTES(failure->host.available_bytes));
    if (evidence->gpu->is_free_measured)
        EVIDENCE(finding, "The GPU had %s free.", BYTES(evidence->gpu->free_bytes));
    offer_remedy(&finding, account, LESS_PINNED, 0, estimated(CHANGE_OTHER, 0));
    FIX(finding, estimated(CHANGE_HOST_MEMORY, 0),
        "Give the host or the container more memory, or offload and swap less to it.");
    FUTILE(finding, "any flag for the GPU's memory.");
    return finding;
}
