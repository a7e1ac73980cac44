/* communication-buffers: NCCL's share of the GPU decided it. */
#include "analyzer/diagnose/cause.h"

void find_communication_buffers(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes = evidence_need_bytes(evidence, PHASE_COMMUNICATION);
    bool has_failed_here = evidence_phase(evidence) == PHASE_COMMUNICATION;
    if (!evidence_is_full(evidence) ||
        finding_exists(diagnosis, OUTSIDE_CAUSES "|weights-too-large") ||
        bytes < evidence_shortfall_bytes(evidence) ||
        percent_of_gpu(bytes, gpu) < (has_failed_here ? 2U : 5U) ||
        bytes < evidence_headroom_bytes(evidence) / (has_failed_here ? 3 : 2))
        return;
    struct finding *finding =
        finding_add(diagnosis, "communication-buffers",
                    "Buffers for communication between GPUs took most of what the model left.");
    EVIDENCE(finding,
             "They need %s (%u%% of the GPU), of %s left after the weights and the KV cache.",
             BYTES(bytes), percent_of_gpu(bytes, gpu), BYTES(evidence_headroom_bytes(evidence)));
    bool is_in_capture = evidence->failure->label.stage == STAGE_CAPTURE;
    const char *cumem = replay_variable(evidence->summary->replay, "NCCL_CUMEM_ENABLE");
    if (is_in_capture && !(cumem && *cumem == '0')) {
        struct advice advice = {.evidence = evidence};
        spell_variable("NCCL_CUMEM_ENABLE", "0", &advice.changes);
        ADVISE(&advice, "stops NCCL 2.19 and later from taking more for each graph");
        *LIST_ADD(finding->fixes) = advice.fix;
    }
    if (!finding_shrink_cache(diagnosis, evidence, evidence_shortfall_bytes(evidence) + bytes / 2))
        FIX(finding, "Lower NCCL_BUFFSIZE or NCCL_MAX_NCHANNELS, or make fewer communicators.");
}
