/* host-oom: a process was killed while the host's or its control group's memory was at the limit.
 */
#include <signal.h>

#include "analyzer/diagnose/cause.h"

/* Samples are a second apart, and the last may be two of them before the end. */
static bool is_near(uint64_t left_bytes, uint64_t limit_bytes, const struct host_samples *samples)
{
    const struct host_memory *last = &samples->host, *earlier = &samples->earlier_host;
    uint64_t seconds = larger(1, (last->time_us - earlier->time_us) / SECOND_US);
    uint64_t growth_bytes =
        earlier->time_us ? less_by(last->resident_bytes, earlier->resident_bytes) / seconds : 0;
    return left_bytes <= limit_bytes / 25 + smaller(2 * growth_bytes, limit_bytes / 3);
}

void find_host_oom(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct launch_summary *summary = evidence->summary;
    if (evidence->failure || !summary_ended_badly(summary) ||
        (summary->signal && summary->signal != SIGKILL))
        return;
    FOR_EACH (process, summary->replay->processes) {
        const struct host_memory *last = &process->host_samples.host;
        bool is_group_full =
            last->limit_bytes && is_near(less_by(last->limit_bytes, last->group_bytes),
                                         last->limit_bytes, &process->host_samples);
        if (summary_process_outcome(summary, process->trace) != OUTCOME_KILLED ||
            !last->total_bytes ||
            !(is_group_full ||
              is_near(last->available_bytes, last->total_bytes, &process->host_samples)))
            continue;
        struct finding *finding = finding_add(
            diagnosis, "host-oom",
            "The host's memory ran out, not the GPU's: the kernel most likely killed the process.");
        diagnosis->has_cause = true;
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
                 BYTES(evidence->gpu->free_bytes));
        FIX(finding,
            "Give the %s more memory, or shrink the engine's caches on the host. `dmesg` confirms "
            "a kill.",
            is_group_full ? "container" : "host");
        FUTILE(finding, "any flag for the GPU's memory.");
        return;
    }
}
