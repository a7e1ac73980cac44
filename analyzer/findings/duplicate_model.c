/* duplicate-model: a second load began while the first one's weights were still there. */
#include "analyzer/findings/findings.h"
#include "analyzer/times.h"

void find_duplicate_model(struct postmortem *report, const struct failure *failure,
                          const struct gpu_snapshot *gpu)
{
    const struct load *second = &gpu->history.second_load;
    uint64_t first_bytes = 0;
    FOR_EACH (holder, gpu->holders)
        first_bytes += holder->first.step < second->step ? holder->bytes : 0;
    if (!second->step || !is_gpu_full(failure, gpu) || first_bytes < shortfall_bytes(failure, gpu))
        return;
    struct finding *finding =
        finding_add(report, "duplicate-model",
                    "The model was loaded a second time while the first copy was still there.");
    EVIDENCE(finding, "The second load began %s in.",
             time_span(second->time_us - report->survey->launch->start_us));
    FIX(finding, "Use the first copy, or release it before loading again.");
}
