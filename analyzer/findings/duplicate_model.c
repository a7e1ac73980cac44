/* duplicate-model: a second load began while the first one's weights were still there. */
#include "analyzer/findings/findings.h"

void find_duplicate_model(struct postmortem *report, const struct scene *scene)
{
    const struct gpu_snapshot *gpu = scene->gpu;
    const struct load *first = &gpu->history.first_load, *second = &gpu->history.second_load;
    uint64_t kept_bytes = 0, cache_bytes = 0;
    FOR_EACH (holder, gpu->holders) {
        /* A holder that both loads added to is halved. */
        uint64_t bytes = holder->first.step >= second->step  ? 0
                         : holder->last.step >= second->step ? holder->bytes / 2
                                                             : holder->bytes;
        kept_bytes += bytes;
        cache_bytes += holder->label.phase == PHASE_KV_CACHE ? bytes : 0;
    }
    bool is_decisive = scene_is_full(scene) && kept_bytes >= scene_shortfall_bytes(scene);
    if (!second->step || !is_decisive || percent_of_gpu(kept_bytes, gpu) < 10)
        return;
    const struct replay_process *process = &scene->survey->replay->processes.items[first->process];
    struct finding *finding =
        finding_add(report, "duplicate-model",
                    "The model was loaded a second time while the first copy was still there.");
    EVIDENCE(finding, "The first load began %s in, from %s.", since_start(scene, first->time_us),
             stack_outer_title(process, first->stack));
    EVIDENCE(finding, "The second began %s in, from %s, with the same sizes.",
             since_start(scene, second->time_us), stack_outer_title(process, second->stack));
    EVIDENCE(finding, "The first still holds %s%s.", BYTES(kept_bytes),
             cache_bytes ? format(", %s of it KV cache", BYTES(cache_bytes)) : "");
    if (gpu->others_view == OTHERS_KNOWN)
        EVIDENCE(finding, "%s.",
                 gpu->others_bytes ? format("Other processes hold %s", BYTES(gpu->others_bytes))
                                   : "No other process is on this GPU");
    FIX(finding, "Use the first copy, or release it before loading again: close it and drop every "
                 "reference, or restart the notebook's kernel.");
}
