/* communication-buffers: NCCL's share of the GPU decided it. */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_communication_buffers(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    uint64_t bytes = evidence_need_bytes(evidence, PHASE_COMMUNICATION),
             left_bytes = evidence_headroom_bytes(evidence);
    bool has_failed_here = evidence_phase(evidence) == PHASE_COMMUNICATION;
    if (percent_of_gpu(bytes, evidence->gpu) < (has_failed_here ? 2U : 5U) ||
        bytes < left_bytes / (has_failed_here ? 3 : 2))
        return NO_FINDING;
    struct finding finding = {
        "communication-buffers",
        "Buffers for communication between GPUs took most of what the model left.",
        "communication",
        STANDING_WORK,
        bytes,
        .is_own_need = true};
    EVIDENCE(finding, "They need %s. The weights and the KV cache had left %s.", BYTES(bytes),
             BYTES(left_bytes));
    const char *cumem = replay_variable(evidence->summary->replay, "NCCL_CUMEM_ENABLE");
    if (evidence->failure->label.stage == STAGE_CAPTURE && !(cumem && *cumem == '0'))
        offer_variable(&finding, "NCCL_CUMEM_ENABLE", "0",
                       "stops NCCL 2.19 and later from taking more for each graph",
                       estimated(CHANGE_OTHER, 0));
    if (!offer_smaller_cache(&finding, account, offer_wanted_bytes(account) + bytes / 2))
        FIX(finding, estimated(CHANGE_OTHER, 0),
            "Lower NCCL_BUFFSIZE or NCCL_MAX_NCHANNELS, or make fewer communicators.");
    return finding;
}
