/* load-peak: loading needs far more than the weights that it ends with. */
#include "analyzer/diagnose/cause.h"

/* A GPU that has only a context takes no share of the model. */
static uint64_t share_count(const struct evidence *evidence)
{
    uint64_t count = 1;
    for (const struct gpu_snapshot *gpu = evidence->gpus;
         gpu < evidence->gpus + evidence->gpu_count; gpu++)
        count += gpu != evidence->gpu && usage_weights(&gpu->usage);
    return count;
}

void find_load_peak(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!evidence_is_full(evidence) || !phase_is_weights(evidence_phase(evidence)) ||
        evidence_cache_bytes(evidence) || finding_exists(diagnosis, "duplicate-model|wide-weights"))
        return;
    const char *method = launch_config_requested(evidence->setup, ROLE_QUANTIZATION);
    uint64_t held_bytes = usage_weights(&gpu->usage) + evidence->failure->bytes;
    uint64_t final_bytes = evidence->model->weight_bytes / share_count(evidence) /
                           (method && !evidence->model->is_quantized ? 2 : 1);
    bool is_above = final_bytes && held_bytes > final_bytes + final_bytes / 8;
    if (final_bytes ? !is_above || final_bytes > evidence_capacity_bytes(evidence)
                    : !evidence_is_converting(evidence))
        return;
    struct finding *finding = finding_add(diagnosis, "load-peak",
                                          "Loading needs more than the finished model: old and new "
                                          "copies of the weights are held together.");
    EVIDENCE(finding, "The weights had reached %s, in %s.", BYTES(held_bytes),
             stack_inner_title(evidence->failure->process, evidence->failure->stack));
    if (final_bytes)
        EVIDENCE(finding, "Once loaded they would take about %s, which fits.", BYTES(final_bytes));
    FIX(finding,
        "Use a checkpoint that is already in its final form, such as a pre-quantised one.");
    if (evidence->fraction_flag)
        FUTILE(finding, "%s, which applies only after loading.", evidence->fraction_flag);
}
