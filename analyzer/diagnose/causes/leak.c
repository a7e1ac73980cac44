/* leak: memory from one place piles up from step to step. */
#include <math.h>

#include "analyzer/diagnose/cause.h"

static bool is_decisive(const struct evidence *evidence, uint64_t bytes)
{
    enum phase phase = evidence_phase(evidence);
    uint64_t work_bytes =
        phase_is_activations(phase) ? evidence_spike(evidence, phase).need_bytes : 0;
    return evidence_is_full(evidence) && bytes >= evidence_shortfall_bytes(evidence) &&
           2 * bytes >= work_bytes &&
           (percent_of_gpu(bytes, evidence->gpu) >= 3 ||
            bytes >= evidence_headroom_bytes(evidence) / 3 ||
            (percent_of_gpu(bytes, evidence->gpu) >= 1 &&
             bytes >= 4 * larger(work_bytes, evidence->failure->bytes)));
}

/* With no failure the bar is higher, since a bounded cache fills up in the same way. */
static bool is_still_growing(const struct evidence *evidence, const struct holder *holder)
{
    uint64_t span_us = holder->last.time_us - holder->first.time_us;
    return holder->count >= 32 && percent_of_gpu(holder->bytes, evidence->gpu) >= 2 &&
           holder->label.phase != PHASE_KV_CACHE &&
           evidence->summary->end_us - holder->last.time_us <= span_us / 4 + 5 * SECOND_US;
}

void find_leak(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    const struct holder *largest = NULL;
    FOR_EACH (holder, gpu->holders)
        if (!largest && holder_is_piled_up(holder, gpu))
            largest = holder;
    uint64_t bytes = evidence_piled_bytes(evidence, PHASE_COUNT);
    if (!largest || finding_exists(diagnosis, "duplicate-model") ||
        !(evidence->failure ? is_decisive(evidence, bytes) : is_still_growing(evidence, largest)))
        return;

    double seconds = (double)(largest->last.time_us - largest->first.time_us) / SECOND_US;
    double rate = (double)largest->bytes / seconds;
    struct finding *finding =
        finding_add(diagnosis, "leak", "Memory piles up from step to step, and is never released.");
    EVIDENCE(finding, "%s holds %s in %llu allocations, about %s each.",
             stack_inner_title(largest->process, largest->stack), BYTES(largest->bytes),
             (unsigned long long)largest->count, BYTES(largest->bytes / largest->count));
    if (bytes > largest->bytes + largest->bytes / 20)
        EVIDENCE(finding, "With other places that grow likewise, it is %s.", BYTES(bytes));
    if (seconds > 0)
        EVIDENCE(finding, "It grew by %s a %s over %s%s.",
                 BYTES((uint64_t)(seconds < 120 ? rate : 60 * rate)),
                 seconds < 120 ? "second" : "minute",
                 time_span(largest->last.time_us - largest->first.time_us),
                 evidence->failure || !gpu->is_free_measured
                     ? ""
                     : format("; at that rate the GPU fills in %s",
                              time_span((uint64_t)fmin((double)gpu->free_bytes / rate * SECOND_US,
                                                       1e15))));
    FIX(finding, "Release what %s makes, or bound the cache or list that keeps it.",
        stack_inner_title(largest->process, largest->stack));
    FUTILE(finding, "any flag. A smaller KV cache or a larger GPU only puts the failure off.");
}
