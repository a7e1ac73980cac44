/* fragmentation: cached memory would cover the request, but in pieces that cannot serve it. */
#include <string.h>

#include "analyzer/diagnose/cause.h"

/* The variable that is already set wins, and keeps its other options. */
static void advise_expandable(struct finding *finding, const struct evidence *evidence)
{
    const struct replay *replay = evidence->summary->replay;
    const char *name = replay_variable(replay, "PYTORCH_ALLOC_CONF") &&
                               !replay_variable(replay, "PYTORCH_CUDA_ALLOC_CONF")
                           ? "PYTORCH_ALLOC_CONF"
                           : "PYTORCH_CUDA_ALLOC_CONF";
    const char *now = replay_variable(replay, name);
    const struct launch_setting *obstacle =
        launch_config_obstacle(evidence->setup, ROLE_EXPANDABLE_SEGMENTS);
    struct advice advice = {.evidence = evidence};
    if (evidence->failure->process->ledger->counts.paged_segments) {
        FIX(finding,
            "Expandable segments are on already. Free or reuse the tensors that pin the pages.");
    } else if (now && strstr(now, "expandable_segments:True")) {
        FIX(finding,
            "Expandable segments were requested, but did not apply. Export %s before Python "
            "starts, and check that the engine leaves it alone.",
            name);
    } else if (obstacle) {
        FIX(finding, "Free or reuse the tensors that pin the segments. %s forbids expandable ones.",
            obstacle->name);
    } else {
        spell_variable(
            name, format("%s%sexpandable_segments:True", now ? now : "", now && *now ? "," : ""),
            &advice.changes);
        ADVISE(&advice, "lets PyTorch give back the unused pages of a segment, at almost no cost");
        *LIST_ADD(finding->fixes) = advice.fix;
    }
}

/* What the activations would have gone on to take. This counts only for an encoder's run, since
 * other tensors may be the very ones that pin the segments. */
static uint64_t rest_of_peak_bytes(const struct evidence *evidence, const struct spike *spike)
{
    const struct failure *failure = evidence->failure;
    if (evidence_phase(evidence) != PHASE_VISION_ACTIVATIONS)
        return 0;
    return passes_earlier_size(&evidence->gpu->passes, failure->process, failure->stack)
               ? smaller(spike->peak_bytes - spike->held_bytes, spike->need_bytes)
               : failure->bytes + smaller(spike->held_bytes, failure->bytes);
}

void find_fragmentation(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t cached_bytes = gpu->usage.cached_bytes;
    if (!evidence_is_full(evidence) || !failure->bytes ||
        finding_exists(diagnosis, "weights-too-large|wide-weights|load-peak|duplicate-model"))
        return;
    struct spike spike = phase_is_activations(evidence_phase(evidence))
                             ? evidence_spike(evidence, evidence_phase(evidence))
                             : (struct spike){0};
    if (cached_bytes + gpu->free_bytes <
            larger(failure->bytes, rest_of_peak_bytes(evidence, &spike)) / 4 * 5 ||
        cached_bytes < spike.need_bytes / 2 || percent_of_gpu(cached_bytes, gpu) < 5)
        return;

    const struct holder *pin = NULL;
    uint64_t stranded_bytes = 0;
    FOR_EACH (holder, gpu->holders) {
        stranded_bytes += holder->stranded_bytes;
        pin = !pin || holder->stranded_bytes > pin->stranded_bytes ? holder : pin;
    }
    bool is_pinned = pin && stranded_bytes >= cached_bytes / 2;
    struct finding *finding = finding_add(
        diagnosis, "fragmentation",
        is_pinned ? "Enough memory was cached, but in segments that small live tensors keep from "
                    "being released."
                  : "An allocator kept unused memory that this request could not reach.");
    EVIDENCE(finding, "%s was cached and unused; the request was for %s.", BYTES(cached_bytes),
             BYTES(failure->bytes));
    if (is_pinned) {
        EVIDENCE(finding, "%s of it is pinned by %s from %s.", BYTES(pin->stranded_bytes),
                 BYTES(pin->bytes), stack_inner_title(pin->process, pin->stack));
        advise_expandable(finding, evidence);
        FUTILE(finding, "torch.cuda.empty_cache(), which PyTorch had already tried.");
    } else {
        FIX(finding, "Empty the cache before this step: torch.cuda.empty_cache(), or "
                     "cudaMemPoolTrimTo for a pool.");
    }
}
