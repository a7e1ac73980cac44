/* idle-gpus: the model does not fit, and visible GPUs hold nothing. */
#include <string.h>

#include "analyzer/diagnose/findings.h"

/* A rank that has not begun to load is not idle, but a GPU that the program only asked about is. */
static uint64_t busy_count(const struct evidence *evidence)
{
    uint64_t count = 0;
    for (size_t i = 0; i < evidence->gpu_count; i++) {
        const struct gpu_snapshot *gpu = &evidence->gpus[i];
        count += gpu == evidence->gpu ||
                 percent_of_gpu(evidence->summary->gpus.items[i].peak.held_bytes, gpu) >= 1 ||
                 gpu->gpu->users.items[0].process != evidence->gpu->gpu->users.items[0].process;
    }
    return count;
}

static uint64_t idle_count(const struct evidence *evidence)
{
    uint64_t count = evidence->gpu_count - busy_count(evidence);
    FOR_EACH (unused, evidence->hosts->unused_gpus)
        count += !strcmp(unused->host, evidence->gpu->gpu->host) &&
                 (!unused->gpu.is_free_known ||
                  unused->gpu.free_bytes >= evidence->gpu->total_bytes / 4 * 3);
    return count;
}

/* Tensor parallelism wants a power of two. With the size unknown, the most is the safest. */
uint64_t finding_spread_count(const struct evidence *evidence)
{
    uint64_t busy = busy_count(evidence), visible = busy + idle_count(evidence), count = 0;
    uint64_t needed = evidence->model->weight_bytes ? finding_gpus_needed(evidence) : 0;
    for (uint64_t next = 2; next <= visible && (!needed || count < needed); next *= 2)
        if (next > busy && evidence->model->heads % next == 0)
            count = next;
    return count >= needed ? count : 0;
}

uint64_t finding_pipeline_count(const struct evidence *evidence)
{
    uint64_t busy = larger(busy_count(evidence), 1),
             stages = (finding_gpus_needed(evidence) + busy - 1) / busy;
    return evidence->model->weight_bytes && stages > 1 &&
                   stages * busy <= busy + idle_count(evidence)
               ? stages
               : 0;
}

void find_idle_gpus(struct postmortem *report, const struct evidence *evidence)
{
    uint64_t idle = idle_count(evidence);
    if (!idle || !finding_exists(report, "weights-too-large"))
        return;
    struct finding *finding = finding_add(
        report, "idle-gpus", "Other GPUs were visible, and the launch put nothing on them.");
    EVIDENCE(finding, "It used %llu of %llu.", (unsigned long long)busy_count(evidence),
             (unsigned long long)(busy_count(evidence) + idle));
    if (!finding_spread_count(evidence) && !finding_pipeline_count(evidence))
        FUTILE(finding, "using all %llu GPUs. The model takes at least %llu.",
               (unsigned long long)(busy_count(evidence) + idle),
               (unsigned long long)finding_gpus_needed(evidence));
    else if (finding_spread_count(evidence))
        finding_advise(report, evidence, USE_GPUS, (double)finding_spread_count(evidence));
}
