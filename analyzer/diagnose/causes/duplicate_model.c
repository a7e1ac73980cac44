/* duplicate-model: a second load began while the first one's weights were still there. */
#include <string.h>

#include "analyzer/diagnose/cause.h"

static bool has_run_line(const struct replay_process *process, const struct named_frame *place)
{
    const struct catalog *catalog = &process->ledger->catalog;
    for (size_t id = 1; id < catalog->frame_count; id++) {
        const struct frame *frame = catalog_frame(catalog, id);
        if (frame->line == place->line &&
            !strcmp(catalog_string(catalog, frame->file), place->file))
            return true;
    }
    return false;
}

/* A worker loads onto the GPU where another has put weights with the same loader. A vision model in
 * a process of its own is no copy. */
static bool find_second_worker(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    enum phase phase = evidence_phase(evidence);
    if (!evidence_is_full(evidence) || (phase != PHASE_WEIGHTS && phase != PHASE_LLM_WEIGHTS))
        return false;
    struct named_frame place = {0};
    for (uint32_t stack = failure->stack;
         stack_next_frame(failure->process, &stack, &place) && !place.is_python;)
        continue;
    FOR_EACH (user, evidence->gpu->gpu->users) {
        uint64_t bytes = 0;
        FOR_EACH (holder, evidence->gpu->holders)
            if (holder->process == user->process &&
                (holder->label.phase == PHASE_WEIGHTS || holder->label.phase == PHASE_LLM_WEIGHTS))
                bytes += holder->bytes;
        if (user->process == failure->process || !place.is_python ||
            percent_of_gpu(bytes, evidence->gpu) < 10 ||
            bytes < evidence_shortfall_bytes(evidence) || !has_run_line(user->process, &place))
            continue;
        struct finding *finding =
            finding_add(diagnosis, "duplicate-model",
                        "Two workers of this launch load weights onto the same GPU.");
        EVIDENCE(finding, "%s already holds %s of them there.", process_title(user->process),
                 BYTES(bytes));
        EVIDENCE(finding, "%s failed in the same loader, %s.", process_title(failure->process),
                 stack_inner_title(failure->process, failure->stack));
        FIX(finding, "Give each worker its own GPU, by its index or with CUDA_VISIBLE_DEVICES, or "
                     "run one worker.");
        return true;
    }
    return false;
}

void find_duplicate_model(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    const struct model_load *first = &gpu->loads.first, *second = &gpu->loads.second;
    if (find_second_worker(diagnosis, evidence))
        return;
    uint64_t kept_bytes = 0, cache_bytes = 0;
    FOR_EACH (holder, gpu->holders) {
        /* A holder that both loads added to is halved. */
        uint64_t bytes = holder->first.step >= second->step  ? 0
                         : holder->last.step >= second->step ? holder->bytes / 2
                                                             : holder->bytes;
        kept_bytes += bytes;
        cache_bytes += holder->label.phase == PHASE_KV_CACHE ? bytes : 0;
    }
    bool is_decisive =
        evidence_is_full(evidence) && kept_bytes >= evidence_shortfall_bytes(evidence);
    if (!second->step || !is_decisive || percent_of_gpu(kept_bytes, gpu) < 10)
        return;
    const struct replay_process *process =
        &evidence->summary->replay->processes.items[first->process];
    struct finding *finding =
        finding_add(diagnosis, "duplicate-model",
                    "The model was loaded a second time while the first copy was still there.");
    EVIDENCE(finding, "The first load began %s in, from %s.", since_start(evidence, first->time_us),
             stack_outer_title(process, first->stack));
    EVIDENCE(finding, "The second began %s in, from %s, with the same sizes.",
             since_start(evidence, second->time_us), stack_outer_title(process, second->stack));
    EVIDENCE(finding, "The first still holds %s%s.", BYTES(kept_bytes),
             cache_bytes ? format(", %s of it KV cache", BYTES(cache_bytes)) : "");
    if (gpu->others_view == OTHERS_KNOWN)
        EVIDENCE(finding, "%s.",
                 gpu->others_bytes ? format("Other processes hold %s", BYTES(gpu->others_bytes))
                                   : "No other process is on this GPU");
    FIX(finding, "Use the first copy, or release it before loading again: close it and drop every "
                 "reference, or restart the notebook's kernel.");
}
