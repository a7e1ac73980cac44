/* vision-spike: the vision encoder's activations rose far above what start-up had allowed for. */
#include "analyzer/findings/findings.h"

enum {
    /* Shares of the GPU. With no start-up figure to compare, an encoder is a spike if it is large,
     * or if it is sizeable and takes most of what the weights leave. */
    LARGE_PERCENT = 10,
    SIZEABLE_PERCENT = 4,
    NOTICEABLE_PERCENT = 2, /* of a rise over start-up */
};

static bool is_spike(const struct gpu_snapshot *gpu, uint64_t need_bytes, uint64_t startup_bytes)
{
    unsigned percent = percent_of_gpu(need_bytes, gpu);
    if (!startup_bytes)
        return percent >= LARGE_PERCENT ||
               (percent >= SIZEABLE_PERCENT && need_bytes >= room_after_weights(gpu) / 2);
    return need_bytes >= startup_bytes + startup_bytes / 2 &&
           percent_of_gpu(need_bytes - startup_bytes, gpu) >= NOTICEABLE_PERCENT;
}

/* Another phase's request can be the last straw while the encoder's memory is still held. */
void find_vision_spike(struct postmortem *report, const struct failure *failure,
                       const struct gpu_snapshot *gpu)
{
    bool failed_here = failure->label.phase == PHASE_VISION_ACTIVATIONS;
    bool is_starting = failure->label.stage != STAGE_SERVE && failure->label.stage != STAGE_OTHER;
    uint64_t held_bytes = gpu->usage.phase_bytes[PHASE_VISION_ACTIVATIONS] -
                          piled_up_bytes(gpu, PHASE_VISION_ACTIVATIONS);
    uint64_t asked_bytes = failure->bytes < RECORD_MAX_BYTES ? failure->bytes : RECORD_MAX_BYTES;
    uint64_t need_bytes = held_bytes + (failed_here ? asked_bytes : 0);
    uint64_t startup_bytes =
        is_starting ? 0 : gpu->history.startup_peak_bytes[PHASE_VISION_ACTIVATIONS];
    uint64_t missing_bytes = shortfall_bytes(failure, gpu);

    if (!is_gpu_full(failure, gpu) || !is_spike(gpu, need_bytes, startup_bytes) ||
        is_crowded_out(failure, gpu) || is_fragmented(failure, gpu, need_bytes))
        return;
    uint64_t survived_bytes = gpu->history.runs[PHASE_VISION_ACTIVATIONS].survived_bytes;
    if (need_bytes <= survived_bytes + survived_bytes / 100 ||
        finding_exists(report, "duplicate-model"))
        return;
    if (!failed_here && (!startup_bytes || need_bytes - startup_bytes < failure->bytes))
        return;
    /* Some other activations, larger than the encoder's, would be the better suspect. */
    if (need_bytes <
        gpu->usage.phase_bytes[PHASE_LLM_ACTIVATIONS] + gpu->usage.phase_bytes[PHASE_ACTIVATIONS])
        return;

    struct finding *finding = finding_add(
        report, "vision-spike",
        is_starting     ? "The vision encoder's run at start-up needs more than the GPU has left."
        : startup_bytes ? "An input's vision encoder needed far more than it did at start-up."
                        : "An input's vision encoder needed more than the GPU had left.");
    if (failed_here && !held_bytes)
        EVIDENCE(finding, "It asked for %s at once, with %s free.",
                 BYTES_BESIDE(failure->bytes, gpu->free_bytes),
                 BYTES_BESIDE(gpu->free_bytes, failure->bytes));
    else if (failed_here)
        EVIDENCE(finding, "It held %s and asked for %s more, with %s free.", BYTES(held_bytes),
                 BYTES_BESIDE(failure->bytes, gpu->free_bytes),
                 BYTES_BESIDE(gpu->free_bytes, failure->bytes));
    else
        EVIDENCE(finding, "It held %s when another request, for %s, failed.", BYTES(held_bytes),
                 BYTES(failure->bytes));
    if (startup_bytes)
        EVIDENCE(finding, "That is %.1f times its peak at start-up, %s.",
                 (double)need_bytes / (double)startup_bytes, BYTES(startup_bytes));
    if (failed_here && failure->bytes > gpu->total_bytes && gpu->is_free_measured)
        EVIDENCE(finding, "The request is %.1f times the whole GPU, so freeing memory cannot help.",
                 (double)failure->bytes / (double)gpu->total_bytes);

    const char *advice = is_starting
                             ? "Lower the engine's limits on pixels, frames or images a prompt"
                             : "Use smaller images, fewer frames or fewer images a prompt";
    if (missing_bytes)
        FIX(finding, "%s: the encoder must fit in %s, and it needed at least %s.", advice,
            BYTES_BESIDE(need_bytes - missing_bytes, need_bytes),
            BYTES_BESIDE(need_bytes, need_bytes - missing_bytes));
    else
        FIX(finding, "%s.", advice);
}
