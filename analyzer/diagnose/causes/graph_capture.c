/* graph-capture: CUDA graphs, which come after the KV cache, had no room or left none. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/remedies/replan.h"

struct finding find_graph_capture(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    bool is_capturing = evidence_phase(evidence) == PHASE_CUDA_GRAPHS ||
                        (evidence->failure->label.stage == STAGE_CAPTURE &&
                         evidence_phase(evidence) != PHASE_COMMUNICATION);
    uint64_t pass_bytes = is_capturing ? account->forecast.peak.bytes : 0;
    uint64_t bytes = account->rows[ROW_GRAPHS] + pass_bytes;
    if (!is_capturing &&
        (percent_of_gpu(bytes, gpu) < 5 || bytes < account->forecast.peak.bytes / 2))
        return NO_FINDING;
    struct finding finding = {
        "graph-capture",
        is_capturing ? "CUDA graphs need memory of their own, and start-up had left too little."
                     : "CUDA graphs took the room that the work needed.",
        "the graphs",
        is_capturing ? STANDING_WORK : STANDING_RESERVE,
        bytes,
        account->pinned[ROW_GRAPHS] + (is_capturing ? account->rows[ROW_STRANDED] + 2 * MIB : 0),
        .is_own_need = true};
    uint64_t graphs_bytes = evidence_need_bytes(evidence, PHASE_CUDA_GRAPHS);
    if (is_capturing)
        EVIDENCE(finding, "All else left %s for them.",
                 BYTES(gpu->usage.phase_bytes[PHASE_CUDA_GRAPHS] + gpu->free_bytes));
    EVIDENCE(finding, "%s.%s",
             graphs_bytes ? format("The graphs had reached %s", BYTES(graphs_bytes))
                          : "It failed in the trial run before a graph",
             is_capturing ? " How many were still to come is unknown." : "");
    if (replan_applies(evidence) && replan_offer(&finding, account))
        return finding;
    uint64_t wanted_bytes = is_capturing ? evidence_shortfall_bytes(evidence) +
                                               larger(2 * graphs_bytes, gpu->total_bytes / 20)
                                         : offer_wanted_bytes(account);
    /* Where an engine sized the cache to fill the GPU, that is the cheaper to give up. */
    if (evidence->fraction_flag)
        offer_smaller_cache(&finding, account, wanted_bytes);
    if (!offer_remedy(&finding, account, NO_GRAPHS, 0, replayed(CHANGE_NO_GRAPHS, 0)))
        FIX(finding, replayed(CHANGE_NO_GRAPHS, 0),
            "Run without graphs, or capture fewer batch sizes.");
    return finding;
}
