/* undetermined: no cause is proven, so the report gives the facts that stand out. */
#include "analyzer/diagnose/cause.h"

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

void find_undetermined(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!failure || diagnosis->findings.count)
        return;
    struct finding *finding = finding_add(
        diagnosis, "undetermined", "The trace proves no single cause; see what filled the GPU.");
    const char *request = failure->bytes ? format("The request was for %s",
                                                  BYTES_BESIDE(failure->bytes, gpu->free_bytes))
                                         : "The call that failed states no size";
    if (!gpu->is_free_measured)
        EVIDENCE(finding, "%s.", request);
    else if (failure->bytes > gpu->total_bytes)
        EVIDENCE(finding, "%s, more than the whole GPU: freeing cannot help.", request);
    else
        EVIDENCE(finding, "%s, with %s free.", request,
                 BYTES_BESIDE(gpu->free_bytes, failure->bytes));
    describe_largest(finding, gpu);
    if (percent_of_gpu(gpu->others_bytes, gpu) >= 5)
        EVIDENCE(finding, "Other processes held %s.", BYTES(gpu->others_bytes));
}
