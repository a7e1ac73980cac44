/* pinned-host: the call that failed asked for the host's memory, not the GPU's. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/remedies/less_shared.h"

static void tell_pinned(struct finding *finding, const struct failure *failure)
{
    if (failure->process->ledger->counts.pinned_peak_bytes >= MIB)
        EVIDENCE(*finding, "The process had pinned %s at most.",
                 BYTES(failure->process->ledger->counts.pinned_peak_bytes));
}

static struct finding of_shared_memory(const struct account *account, uint64_t left_bytes)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    struct finding finding = {
        "pinned-host",
        "The memory that the GPU shares with the host ran out, in a call for pinned memory.",
        .standing = STANDING_CHANGED};
    EVIDENCE(finding, "Of %s, this launch held %s on the GPU, and %s was left.",
             BYTES(gpu->total_bytes), BYTES(gpu->usage.held_bytes), BYTES(left_bytes));
    tell_pinned(&finding, evidence->failure);
    less_shared(&finding, account, less_by(evidence_failed_bytes(evidence), left_bytes),
                gpu->total_bytes);
    FIX(finding, estimated(CHANGE_HOST_MEMORY, 0),
        "Turn off offloading and swapping to the host, or end other programs.");
    return finding;
}

struct finding find_pinned_host(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    const struct failure *failure = evidence->failure;
    bool is_shared = evidence_is_shared(evidence);
    uint64_t left_bytes = gpu->free_bytes + evidence_file_cache_bytes(evidence);
    if (is_shared && left_bytes < evidence_failed_bytes(evidence) + gpu->total_bytes / 25)
        return of_shared_memory(account, left_bytes);

    struct finding finding = {
        "pinned-host",
        is_shared ? "CUDA could pin no more, though the memory that the GPU shares "
                    "with the host had room."
                  : "The host ran out of memory that CUDA can pin. The GPU did not.",
        .standing = STANDING_CHANGED};
    tell_pinned(&finding, failure);
    if (failure->host.total_bytes)
        EVIDENCE(finding, "The host had %s available.", BYTES(failure->host.available_bytes));
    if (gpu->is_free_measured && !is_shared)
        EVIDENCE(finding, "The GPU had %s free.", BYTES(gpu->free_bytes));
    offer_remedy(&finding, account, LESS_PINNED, 0, estimated(CHANGE_OTHER, 0));
    FIX(finding, estimated(CHANGE_HOST_MEMORY, 0), "%s",
        is_shared ? "Raise the container's limit or `ulimit -l`, or offload and swap less."
                  : "Give the host or the container more memory, or offload and swap less to it.");
    if (!is_shared)
        FUTILE(finding, "any flag for the GPU's memory.");
    return finding;
}
