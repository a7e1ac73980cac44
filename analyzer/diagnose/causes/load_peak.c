/* load-peak: loading needs far more than the weights that it ends with. */
#include "analyzer/diagnose/findings.h"

bool finding_is_converting(const struct scene *scene)
{
    return stack_mentions(
        scene->failure->process, scene->failure->stack,
        "*quantiz*|*quantis*|*_quant|*repack*|*weights_after_loading|*process_weight*", 8);
}

/* A GPU that has only a context takes no share of the model. */
static uint64_t share_count(const struct scene *scene)
{
    uint64_t count = 1;
    for (const struct gpu_snapshot *gpu = scene->gpus; gpu < scene->gpus + scene->gpu_count; gpu++)
        count += gpu != scene->gpu && usage_weights(&gpu->usage);
    return count;
}

void find_load_peak(struct postmortem *report, const struct scene *scene)
{
    const struct gpu_snapshot *gpu = scene->gpu;
    if (!scene_is_full(scene) || !phase_is_weights(scene_phase(scene)) ||
        scene_cache_bytes(scene) || finding_exists(report, "duplicate-model|wide-weights"))
        return;
    const char *method = setup_requested(scene->setup, "--quantization");
    uint64_t held_bytes = usage_weights(&gpu->usage) + scene->failure->bytes;
    uint64_t final_bytes = scene->model->weight_bytes / share_count(scene) /
                           (method && !scene->model->is_quantized ? 2 : 1);
    bool is_above = final_bytes && held_bytes > final_bytes + final_bytes / 8;
    if (final_bytes ? !is_above || final_bytes > scene_capacity_bytes(scene)
                    : !finding_is_converting(scene))
        return;
    struct finding *finding = finding_add(report, "load-peak",
                                          "Loading needs more than the finished model: old and new "
                                          "copies of the weights are held together.");
    EVIDENCE(finding, "The weights had reached %s, in %s.", BYTES(held_bytes),
             stack_inner_title(scene->failure->process, scene->failure->stack));
    if (final_bytes)
        EVIDENCE(finding, "Once loaded they would take about %s, which fits.", BYTES(final_bytes));
    FIX(finding,
        "Use a checkpoint that is already in its final form, such as a pre-quantised one.");
    if (scene->engine->fraction_flag)
        FUTILE(finding, "%s, which applies only after loading.", scene->engine->fraction_flag);
}
