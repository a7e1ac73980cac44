/* host-oom: a process was killed while the host's or its control group's memory was at the limit.
 */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/happening.h"
#include "analyzer/diagnose/remedies/less_shared.h"

static void tell_last_sample(struct finding *finding, const struct host_memory *last,
                             bool is_of_group)
{
    if (is_of_group)
        EVIDENCE(*finding, "At the last sample its control group used %s of a limit of %s.",
                 BYTES_BESIDE(last->group_bytes, last->limit_bytes),
                 BYTES_BESIDE(last->limit_bytes, last->group_bytes));
    else
        EVIDENCE(*finding, "At the last sample the host had %s of %s available.",
                 BYTES(last->available_bytes), BYTES(last->total_bytes));
}

/* Some drivers count the GPU's bytes as resident and some do not, so that figure is left out. */
static struct finding of_shared_memory(const struct account *account,
                                       const struct replay_process *process, bool is_of_group)
{
    const struct host_memory *last = &process->host_samples.host;
    uint64_t pool_bytes = is_of_group ? last->limit_bytes : last->total_bytes;
    uint64_t used_bytes =
        is_of_group ? last->group_bytes : less_by(pool_bytes, last->available_bytes);
    uint64_t held_bytes = host_shared_bytes(process->ledger),
             later_bytes = less_by(held_bytes, last->shared_bytes);
    struct finding finding = {"host-oom",
                              "The memory that the GPU shares with the host ran out: the kernel "
                              "most likely killed the process.",
                              .standing = STANDING_CHANGED};
    tell_last_sample(&finding, last, is_of_group);
    if (later_bytes >= MIB)
        EVIDENCE(finding, "The GPU took %s more after that.", BYTES(later_bytes));
    EVIDENCE(finding, "%s held %s on the GPU, and ended without an exit. `dmesg` confirms a kill.",
             process_title(process), BYTES(held_bytes));
    EVIDENCE(finding, "All else %s took about %s.", is_of_group ? "in the group" : "on the host",
             BYTES(less_by(used_bytes, last->shared_bytes)));
    less_shared(&finding, account, less_by(used_bytes + later_bytes, pool_bytes), pool_bytes);
    FIX(finding, estimated(CHANGE_HOST_MEMORY, 0), "%s",
        is_of_group ? "Give the container more memory, or shrink the engine's caches on the host."
                    : "End other programs, or shrink the engine's caches on the host.");
    return finding;
}

struct finding find_host_oom(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct replay_process *process = happening_host_victim(evidence->summary);
    const struct host_memory *last = &process->host_samples.host;
    bool is_group_full = happening_is_group_full(process), is_shared = evidence_is_shared(evidence);
    if (is_shared && happening_is_host_full(process))
        return of_shared_memory(account, process, false);
    /* A driver may leave the GPU's bytes out of a control group's count. */
    if (is_shared && last->group_bytes > last->shared_bytes)
        return of_shared_memory(account, process, true);

    struct finding finding = {
        "host-oom",
        is_shared ? "The container's memory ran out: the kernel most likely killed the process."
                  : "The host's memory ran out, not the GPU's: the kernel most likely killed the "
                    "process.",
        .standing = STANDING_CHANGED};
    tell_last_sample(&finding, last, is_group_full);
    if (is_shared) {
        EVIDENCE(finding,
                 "The GPU shares the host's memory, but the %s that %s held on it did not count "
                 "towards that limit.",
                 BYTES(last->shared_bytes), process_title(process));
    } else {
        EVIDENCE(finding, "%s held %s of it, and ended without an exit.", process_title(process),
                 BYTES(last->resident_bytes));
        EVIDENCE(finding, "The GPU had %s free even at its peak.",
                 BYTES(evidence->gpu->free_bytes));
        FUTILE(finding, "any flag for the GPU's memory.");
    }
    FIX(finding, estimated(CHANGE_HOST_MEMORY, 0),
        "Give the %s more memory, or shrink the engine's caches on the host. `dmesg` confirms a "
        "kill.",
        is_group_full ? "container" : "host");
    return finding;
}
