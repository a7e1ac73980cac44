/* weights-too-large: the weights alone fill the GPU, before any KV cache. */
#include "analyzer/diagnose/cause.h"
#include "analyzer/diagnose/remedies/more_gpus.h"

void find_weights_too_large(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    const struct model *model = evidence->model;
    bool is_loading = phase_is_weights(evidence_phase(evidence));
    uint64_t held_bytes = usage_weights(&gpu->usage),
             capacity_bytes = evidence_capacity_bytes(evidence);
    uint64_t need_bytes = held_bytes + (is_loading ? evidence->failure->bytes : 0);
    bool is_too_large =
        is_loading
            ? evidence_is_full(evidence) && usage_in_use(&gpu->usage) - held_bytes < need_bytes / 4
            : held_bytes > capacity_bytes / 100 * 96 && !gpu->usage.phase_bytes[PHASE_KV_CACHE] &&
                  (evidence->is_at_sizing || (evidence_is_full(evidence) &&
                                              (evidence_phase(evidence) == PHASE_KV_CACHE ||
                                               percent_of_gpu(evidence->failure->bytes, gpu) < 4)));
    if (!is_too_large || finding_exists(diagnosis, OUTSIDE_CAUSES
                                        "|wide-weights|load-peak|vision-unbudgeted|uneven-split"))
        return;

    struct finding *finding =
        finding_add_cause(diagnosis, evidence, "weights-too-large",
                          "The model's weights are too large for the GPUs in use.");
    if (is_loading)
        EVIDENCE(finding, "They %s, and the GPU has room for %s.",
                 held_bytes
                     ? format("had reached %s with this request",
                              BYTES_BESIDE(need_bytes, capacity_bytes))
                     : format("asked for %s at once", BYTES_BESIDE(need_bytes, capacity_bytes)),
                 BYTES_BESIDE(capacity_bytes, need_bytes));
    else
        EVIDENCE(finding, "They take %s, and leave %s to work in.", BYTES(held_bytes),
                 BYTES(capacity_bytes - held_bytes));

    uint64_t gpus = more_gpus_needed(evidence), loaded_bytes = 0;
    for (size_t i = 0; i < evidence->gpu_count; i++)
        loaded_bytes += usage_weights(&evidence->gpus[i].usage);
    if (model->weight_bytes > loaded_bytes && is_loading)
        EVIDENCE(finding, "The whole model is %s%s: %s was still to come.",
                 model->is_estimate ? "about " : "", BYTES(model->weight_bytes),
                 BYTES(model->weight_bytes - loaded_bytes));
    if (model->weight_bytes)
        EVIDENCE(finding, "With room to work, it takes at least %llu GPUs of this size.",
                 (unsigned long long)gpus);
    else if (is_loading)
        EVIDENCE(finding, "The model's full size is unknown; report --model PATH would tell it.");

    uint64_t own_bytes = larger(need_bytes, less_by(model->weight_bytes, model->projector_bytes) /
                                                larger(evidence->gpu_count, 1));
    /* An engine that profiles itself wants more to work in than one that sizes its buffers. */
    uint64_t work_bytes = evidence->fraction_flag ? larger(gpu->total_bytes / 6, 1536 * MIB)
                                                  : larger(gpu->total_bytes / 8, 768 * MIB);
    uint64_t excess_bytes =
        less_by(own_bytes + model->projector_bytes * 3 / 2 + work_bytes, capacity_bytes);
    bool can_spread = more_gpus_to_spread(evidence) != 0;
    if (can_spread &&
        !finding_advise(diagnosis, evidence, USE_GPUS, (double)more_gpus_to_spread(evidence)))
        FIX(finding, "Spread the model over %llu GPUs.",
            (unsigned long long)more_gpus_to_spread(evidence));
    uint64_t stages = can_spread ? 0 : more_gpus_stages(evidence);
    if (stages && !finding_advise(diagnosis, evidence, SPREAD_LAYERS, (double)stages))
        FIX(finding, "Spread the layers over %llu GPUs, with pipeline parallelism or a device map.",
            (unsigned long long)gpus);
    if (model->projector_bytes && !gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS])
        EVIDENCE(finding, "The vision model, %s, has yet to load.", BYTES(model->projector_bytes));
    if (!finding_advise(diagnosis, evidence, OFFLOAD_WEIGHTS, (double)excess_bytes) &&
        !can_spread && !stages && evidence->setup->engine)
        EVIDENCE(finding, "No flag can make it fit on this machine.");
    FIX(finding, "Use a smaller or quantised checkpoint, or %s GPUs.",
        model->weight_bytes ? format("%llu or more such", (unsigned long long)gpus) : "more");
    if (evidence->fraction_flag && is_loading)
        FUTILE(finding, "%s or a shorter context. They apply only after loading.",
               evidence->fraction_flag);
}
