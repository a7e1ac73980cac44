/* undetermined: no cause is proven, so the report gives the facts that stand out. */
#include "analyzer/findings/findings.h"

static void describe_largest(struct finding *finding, const struct gpu_snapshot *gpu)
{
    const uint64_t *bytes = gpu->usage.phase_bytes;
    int largest = 0;
    for (int phase = 1; phase < PHASE_COUNT; phase++)
        largest = bytes[phase] > bytes[largest] ? phase : largest;
    if (bytes[largest] && gpu->is_total_known)
        EVIDENCE(finding, "%s: %s (%u%% of the GPU), the largest phase.", phase_titles[largest],
                 BYTES(bytes[largest]), percent_of_gpu(bytes[largest], gpu));
    if (largest == PHASE_UNKNOWN && bytes[largest])
        FIX(finding, "Name the unknown memory: write rules for the largest holders' functions, "
                     "and report again with --rules FILE.");
}

void find_undetermined(struct postmortem *report, const struct failure *failure,
                       const struct gpu_snapshot *gpu)
{
    if (report->findings.count)
        return;
    struct finding *finding = finding_add(
        report, "undetermined", "The trace proves no single cause; see what filled the GPU.");
    if (!failure->bytes)
        EVIDENCE(finding, "The call that failed states no size.");
    else if (failure->memory == VLMT_ADDRESSES)
        EVIDENCE(finding, "The request was for %s of addresses, not memory.",
                 BYTES(failure->bytes));
    else if (!gpu->is_free_measured)
        EVIDENCE(finding, "The request was for %s.", BYTES(failure->bytes));
    else if (failure->bytes > gpu->total_bytes)
        EVIDENCE(finding, "The request, %s, is larger than the whole GPU: freeing cannot help.",
                 BYTES(failure->bytes));
    else if (is_gpu_full(failure, gpu))
        EVIDENCE(finding, "The request was for %s, with %s free.",
                 BYTES_BESIDE(failure->bytes, gpu->free_bytes),
                 BYTES_BESIDE(gpu->free_bytes, failure->bytes));
    else
        EVIDENCE(finding, "%s was refused although %s was free, which suggests a limit.",
                 BYTES_BESIDE(failure->bytes, gpu->free_bytes),
                 BYTES_BESIDE(gpu->free_bytes, failure->bytes));

    describe_largest(finding, gpu);
    if (is_crowded_out(failure, gpu))
        EVIDENCE(finding,
                 "%s is untracked, more than a context takes: another process may hold it.",
                 BYTES(gpu->untracked_bytes + gpu->others_bytes));
    if (failure->bytes && is_fragmented(failure, gpu, 0))
        EVIDENCE(finding, "An allocator held %s that nothing was using.",
                 BYTES(gpu->usage.cached_bytes));
}
