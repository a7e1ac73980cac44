/* vision-unbudgeted: the vision model arrived after the GPU had been shared out. */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_vision_unbudgeted(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    const uint64_t *firsts = gpu->stages.first_steps;
    enum phase phase = evidence_phase(evidence);
    bool is_warm_up =
        phase == PHASE_VISION_ACTIVATIONS && firsts[PHASE_VISION_WEIGHTS] && !firsts[phase] &&
        evidence->failure->bytes < larger(gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS],
                                          stage_is_start_up(evidence->failure->label.stage)
                                              ? account->rows[ROW_CACHE]
                                              : 0);
    if (!account->rows[ROW_CACHE] ||
        (firsts[PHASE_VISION_WEIGHTS] && firsts[PHASE_VISION_WEIGHTS] < firsts[PHASE_KV_CACHE]) ||
        (phase != PHASE_VISION_WEIGHTS && !is_warm_up))
        return NO_FINDING;

    uint64_t weights_bytes = larger(evidence_need_bytes(evidence, PHASE_VISION_WEIGHTS),
                                    evidence->model->projector_bytes);
    uint64_t work_bytes = evidence_need_bytes(evidence, PHASE_VISION_ACTIVATIONS);
    uint64_t room_bytes = gpu->free_bytes + gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    uint64_t missing_bytes =
        less_by(weights_bytes + larger(weights_bytes / 2, 2 * work_bytes), room_bytes) + 256 * MIB;
    struct finding finding = {
        "vision-unbudgeted",
        "The vision model loads after the LLM and its KV cache have taken the GPU.",
        "the vision model",
        STANDING_WORK,
        .excess_bytes = weights_bytes + work_bytes,
        .knock_on_bytes = less_by(account->forecast.peak.bytes, weights_bytes + work_bytes)};
    EVIDENCE(finding, "They left %s. Its weights take %s, and it needs room to work as well.",
             BYTES_BESIDE(room_bytes, weights_bytes), BYTES_BESIDE(weights_bytes, room_bytes));
    offer_remedy(&finding, account, EVEN_SPLIT, 0, estimated(CHANGE_EVEN_SPLIT, 0));
    if (evidence->setup->engine)
        offer_smaller_cache(&finding, account, missing_bytes);
    struct change offload = estimated(CHANGE_OFFLOAD_WEIGHTS, 0);
    if (!offer_remedy(&finding, account, VISION_ON_CPU, (double)missing_bytes, offload) &&
        !finding.fixes.count)
        FIX(finding, offload, "Leave about %s more for it%s.", BYTES(missing_bytes),
            evidence_is_shared(evidence) ? "" : ", or keep it on the CPU");
    return finding;
}
