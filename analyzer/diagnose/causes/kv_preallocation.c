/* kv-preallocation: no fault: most of the memory is a KV cache that the engine takes at the start.
 */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_kv_preallocation(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes = account->rows[ROW_CACHE];
    if (percent_of_gpu(bytes, gpu) < 25 || bytes < usage_weights(&gpu->usage) / 4 * 3)
        return NO_FINDING;
    struct finding finding = {
        "kv-preallocation",
        format("%s The GPU looks full because the engine sets a KV cache aside at the start, "
               "whether or not requests fill it.",
               summary_ended_badly(evidence->summary)
                   ? "The trace shows no memory cause for the ending."
                   : "Healthy."),
        NULL, STANDING_REMARK, .excess_bytes = bytes};
    EVIDENCE(finding, "The KV cache takes %s (%u%% of the GPU). The weights and the rest take %s.",
             BYTES(bytes), percent_of_gpu(bytes, gpu),
             BYTES(less_by(usage_in_use(&gpu->usage), bytes)));
    struct change half = estimated(CHANGE_SCALE_CACHE, 0.5);
    if (offer_remedy(&finding, account, SHRINK_CACHE, (double)bytes / 2, half))
        finding.fixes.items[0].text =
            format("Only if other programs need room: %s", finding.fixes.items[0].text);
    else
        FIX(finding, half,
            "Only if other programs need room: lower the engine's memory fraction or context "
            "length.");
    /* A program that applies a report's fixes should leave a healthy server alone. */
    finding.fixes.items[0].args = finding.fixes.items[0].env = (text_list){0};
    return finding;
}
