/* host-oom: a process was killed while the host's or its control group's memory was at the limit.
 */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/happening.h"

struct finding find_host_oom(const struct account *account)
{
    const struct replay_process *process = happening_host_victim(account->evidence->summary);
    const struct host_memory *last = &process->host_samples.host;
    bool is_group_full = happening_is_group_full(process);
    struct finding finding = {
        "host-oom",
        "The host's memory ran out, not the GPU's: the kernel most likely killed the process.",
        .standing = STANDING_CHANGED};
    if (is_group_full)
        EVIDENCE(finding, "At the last sample its control group used %s of a limit of %s.",
                 BYTES_BESIDE(last->group_bytes, last->limit_bytes),
                 BYTES_BESIDE(last->limit_bytes, last->group_bytes));
    else
        EVIDENCE(finding, "At the last sample the host had %s of %s available.",
                 BYTES(last->available_bytes), BYTES(last->total_bytes));
    EVIDENCE(finding, "%s held %s of it, and ended without an exit.", process_title(process),
             BYTES(last->resident_bytes));
    EVIDENCE(finding, "The GPU had %s free even at its peak.",
             BYTES(account->evidence->gpu->free_bytes));
    FIX(finding, estimated(CHANGE_HOST_MEMORY, 0),
        "Give the %s more memory, or shrink the engine's caches on the host. `dmesg` confirms a "
        "kill.",
        is_group_full ? "container" : "host");
    FUTILE(finding, "any flag for the GPU's memory.");
    return finding;
}
