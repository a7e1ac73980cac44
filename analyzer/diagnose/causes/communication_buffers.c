/* communication-buffers: NCCL's share of the GPU decided it. */
#include "analyzer/diagnose/findings.h"

void find_communication_buffers(struct postmortem *report, const struct scene *scene)
{
    const struct gpu_snapshot *gpu = scene->gpu;
    uint64_t bytes = scene_need_bytes(scene, PHASE_COMMUNICATION);
    bool has_failed_here = scene_phase(scene) == PHASE_COMMUNICATION;
    if (!scene_is_full(scene) || finding_exists(report, OUTSIDE_CAUSES "|weights-too-large") ||
        bytes < scene_shortfall_bytes(scene) ||
        percent_of_gpu(bytes, gpu) < (has_failed_here ? 2U : 5U) ||
        bytes < scene_headroom_bytes(scene) / (has_failed_here ? 3 : 2))
        return;
    struct finding *finding =
        finding_add(report, "communication-buffers",
                    "Buffers for communication between GPUs took most of what the model left.");
    EVIDENCE(finding,
             "They need %s (%u%% of the GPU), of %s left after the weights and the KV cache.",
             BYTES(bytes), percent_of_gpu(bytes, gpu), BYTES(scene_headroom_bytes(scene)));
    bool is_in_capture = scene->failure->label.stage == STAGE_CAPTURE;
    const char *cumem = replay_variable(scene->summary->replay, "NCCL_CUMEM_ENABLE");
    if (is_in_capture && !(cumem && *cumem == '0')) {
        struct advice advice = {.scene = scene};
        advice_variable(&advice, "NCCL_CUMEM_ENABLE", "0");
        ADVISE(&advice, "stops NCCL 2.19 and later from taking more for each graph");
        *LIST_ADD(finding->fixes) = advice.fix;
    }
    if (!finding_shrink_cache(report, scene, scene_shortfall_bytes(scene) + bytes / 2))
        FIX(finding, "Lower NCCL_BUFFSIZE or NCCL_MAX_NCHANNELS, or make fewer communicators.");
}
