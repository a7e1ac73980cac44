/* Tells a spike from ordinary work, and describes it. */
#include "analyzer/diagnose/causes/spikes.h"

#include <math.h>

enum {
    /* Shares of the GPU. With no start-up figure to compare, activations are a spike if they are
     * large, or if they are sizeable and either far above earlier inputs' or most of what the
     * weights leave. */
    LARGE_PERCENT = 10,
    SIZEABLE_PERCENT = 4,
    NOTICEABLE_PERCENT = 2, /* of a rise over start-up */
};

/* Another phase's request can be the last straw while this one's memory is still held. */
bool is_spike(const struct evidence *evidence, enum phase phase, const struct spike *spike)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    bool has_failed_here = evidence_phase(evidence) == phase;
    /* The estimate counts only where an earlier run backs it. */
    uint64_t bytes = spike->survived_bytes && has_failed_here &&
                             passes_earlier_size(&gpu->passes, evidence->failure->process,
                                                 evidence->failure->stack)
                         ? spike->peak_bytes
                         : spike->need_bytes;
    if (!evidence_is_full(evidence) || bytes <= spike->survived_bytes + spike->survived_bytes / 100)
        return false;
    for (enum phase other = 0; other < PHASE_COUNT; other++)
        if (other != phase && phase_is_activations(other) && gpu->usage.phase_bytes[other] > bytes)
            return false;
    if (spike->startup_bytes)
        return bytes >= spike->startup_bytes + spike->startup_bytes / 2 &&
               percent_of_gpu(bytes - spike->startup_bytes, gpu) >= NOTICEABLE_PERCENT &&
               (has_failed_here || bytes - spike->startup_bytes >= evidence->failure->bytes);
    unsigned percent = percent_of_gpu(bytes, gpu);
    uint64_t room_bytes = less_by(evidence_capacity_bytes(evidence), usage_weights(&gpu->usage));
    bool is_unusual = spike->survived_bytes && bytes >= 4 * spike->survived_bytes;
    return has_failed_here &&
           (percent >= LARGE_PERCENT ||
            (percent >= SIZEABLE_PERCENT && (is_unusual || bytes >= room_bytes / 2)));
}

double spike_fitting_share(const struct evidence *evidence, const struct spike *spike)
{
    double share = (double)spike->room_bytes / (double)(spike->room_bytes + spike->missing_bytes);
    return evidence_is_quadratic(evidence) ? sqrt(share) : share;
}

void finding_describe_spike(struct finding *finding, const struct evidence *evidence,
                            enum phase phase, const struct spike *spike)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes = evidence->failure->bytes, free_bytes = gpu->free_bytes;
    if (evidence_phase(evidence) != phase)
        EVIDENCE(finding, "It held %s when another request, for %s, failed.",
                 BYTES(spike->held_bytes), BYTES(bytes));
    else if (spike->held_bytes)
        EVIDENCE(finding, "It held %s and asked for %s more, with %s free.",
                 BYTES(spike->held_bytes), BYTES_BESIDE(bytes, free_bytes),
                 BYTES_BESIDE(free_bytes, bytes));
    else
        EVIDENCE(finding, "It asked for %s at once, with %s free.", BYTES_BESIDE(bytes, free_bytes),
                 BYTES_BESIDE(free_bytes, bytes));
    if (!evidence->failure->has_failed_call && evidence->engine->reserve_mib)
        EVIDENCE(finding, "%s keeps PyTorch from taking the last %s or so.", evidence->engine->name,
                 BYTES(evidence->engine->reserve_mib * MIB));
    if (spike->startup_bytes && spike->need_bytes > spike->startup_bytes / 10 * 11)
        EVIDENCE(finding, "That is %.1f times its peak at start-up, %s.",
                 (double)spike->need_bytes / (double)spike->startup_bytes,
                 BYTES(spike->startup_bytes));
    if (spike->peak_bytes > spike->need_bytes + spike->need_bytes / 20)
        EVIDENCE(finding, "It died part-way: its whole peak is estimated at %s.",
                 BYTES(spike->peak_bytes));
    if (evidence_phase(evidence) == phase && bytes > gpu->total_bytes && gpu->is_free_measured) {
        EVIDENCE(finding, "The request is %.1f times the whole GPU, so freeing memory cannot help.",
                 (double)bytes / (double)gpu->total_bytes);
        FUTILE(finding, "a smaller KV cache, or more GPUs. One buffer must fit on one GPU.");
    }
}
