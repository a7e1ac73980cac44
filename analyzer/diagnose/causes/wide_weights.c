/* wide-weights: a 16-bit checkpoint was loaded at 32 bits. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/replay/weight_matcher.h"

void find_wide_weights(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct model *model = evidence->model;
    const struct failure *failure = evidence->failure;
    if (!evidence_is_full(evidence) || finding_exists(diagnosis, "duplicate-model") ||
        model->is_quantized || model->element_bytes == 4 || text_matches("*.gguf", model->path))
        return;
    uint64_t bytes = phase_is_weights(failure->label.phase) ? failure->bytes : 0;
    for (size_t i = 0; i < evidence->gpu_count; i++)
        bytes += usage_weights(&evidence->gpus[i].usage);
    bool has_replicas = evidence->gpu_count > 1 && evidence->summary->replay->processes.count > 1;
    const char *type = launch_config_requested(evidence->setup, ROLE_DTYPE);
    double ratio =
        model->weight_bytes && !has_replicas ? (double)bytes / (double)model->weight_bytes : 0;
    bool is_asked = type && text_matches("float32|float|fp32", type);
    bool is_seen = weight_matcher_is_widened(failure->process->ledger->weight_matcher);
    if ((!is_asked && !is_seen &&
         (ratio < 1.3 || ratio > 2.1 || evidence_is_converting(evidence))) ||
        bytes / 2 < evidence_shortfall_bytes(evidence) ||
        model->weight_bytes > evidence->gpu_count * evidence_capacity_bytes(evidence))
        return;

    struct finding *finding =
        finding_add(diagnosis, "wide-weights",
                    "The weights were loaded at 32 bits, twice the size of the checkpoint.");
    if (model->weight_bytes)
        EVIDENCE(finding, "The checkpoint is %s; the weights had reached %s.",
                 BYTES(model->weight_bytes), BYTES(bytes));
    if (is_asked || is_seen)
        EVIDENCE(finding, "%s.",
                 is_asked ? format("%s %s was requested",
                                   launch_config_name(evidence->setup, ROLE_DTYPE), type)
                          : "Each tensor is twice its size in the checkpoint");
    if (!finding_advise(diagnosis, evidence, HALF_WIDTH, 0))
        FIX(finding, "Load the model as bfloat16 or float16, which halves the weights.");
}
