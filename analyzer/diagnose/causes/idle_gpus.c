/* idle-gpus: the model does not fit, and visible GPUs hold nothing. */
#include <string.h>

#include "analyzer/diagnose/findings.h"

/* A rank that has not begun to load is not idle, but a GPU that the program only asked about is. */
static uint64_t busy_count(const struct scene *scene)
{
    uint64_t count = 0;
    for (size_t i = 0; i < scene->gpu_count; i++) {
        const struct gpu_snapshot *gpu = &scene->gpus[i];
        count += gpu == scene->gpu ||
                 percent_of_gpu(scene->summary->gpus.items[i].peak.held_bytes, gpu) >= 1 ||
                 gpu->gpu->users.items[0].process != scene->gpu->gpu->users.items[0].process;
    }
    return count;
}

static uint64_t idle_count(const struct scene *scene)
{
    uint64_t count = scene->gpu_count - busy_count(scene);
    FOR_EACH (unused, scene->hosts->unused_gpus)
        count += !strcmp(unused->host, scene->gpu->gpu->host) &&
                 (!unused->gpu.is_free_known ||
                  unused->gpu.free_bytes >= scene->gpu->total_bytes / 4 * 3);
    return count;
}

/* Tensor parallelism wants a power of two. With the size unknown, the most is the safest. */
uint64_t finding_spread_count(const struct scene *scene)
{
    uint64_t busy = busy_count(scene), visible = busy + idle_count(scene), count = 0;
    uint64_t needed = scene->model->weight_bytes ? finding_gpus_needed(scene) : 0;
    for (uint64_t next = 2; next <= visible && (!needed || count < needed); next *= 2)
        if (next > busy && scene->model->heads % next == 0)
            count = next;
    return count >= needed ? count : 0;
}

uint64_t finding_pipeline_count(const struct scene *scene)
{
    uint64_t busy = larger(busy_count(scene), 1),
             stages = (finding_gpus_needed(scene) + busy - 1) / busy;
    return scene->model->weight_bytes && stages > 1 && stages * busy <= busy + idle_count(scene)
               ? stages
               : 0;
}

void find_idle_gpus(struct postmortem *report, const struct scene *scene)
{
    uint64_t idle = idle_count(scene);
    if (!idle || !finding_exists(report, "weights-too-large"))
        return;
    struct finding *finding = finding_add(
        report, "idle-gpus", "Other GPUs were visible, and the launch put nothing on them.");
    EVIDENCE(finding, "It used %llu of %llu.", (unsigned long long)busy_count(scene),
             (unsigned long long)(busy_count(scene) + idle));
    if (!finding_spread_count(scene) && !finding_pipeline_count(scene))
        FUTILE(finding, "using all %llu GPUs. The model takes at least %llu.",
               (unsigned long long)(busy_count(scene) + idle),
               (unsigned long long)finding_gpus_needed(scene));
    else if (finding_spread_count(scene))
        finding_advise(report, scene, USE_GPUS, (double)finding_spread_count(scene));
}
