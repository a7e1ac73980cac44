/* stray-context: a process of the launch holds memory on a GPU that is not its own. */
#include "analyzer/diagnose/cause.h"

/* The weights and KV cache that one process, or with NULL any, has on a GPU. */
static uint64_t model_bytes(const struct gpu_snapshot *gpu, const struct replay_process *process)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, gpu->holders)
        if ((!process || holder->process == process) &&
            (phase_is_weights(holder->label.phase) || holder->label.phase == PHASE_KV_CACHE))
            bytes += holder->bytes;
    return bytes;
}

static const struct gpu_snapshot *home_of(const struct evidence *evidence,
                                          const struct replay_process *process)
{
    for (size_t i = 0; i < evidence->gpu_count; i++)
        if (model_bytes(&evidence->gpus[i], process))
            return &evidence->gpus[i];
    return NULL;
}

/* NVML's figure has the context in it. */
static uint64_t bytes_of(const struct gpu_snapshot *gpu, const struct replay_process *process)
{
    uint64_t bytes = gpu->untracked_bytes / larger(gpu->process_count, 1);
    FOR_EACH (holder, gpu->holders)
        bytes += holder->process == process ? holder->bytes : 0;
    FOR_EACH (sibling, gpu->siblings)
        if (sibling->pid == process->trace->header.pid)
            keep_larger(&bytes, sibling->bytes);
    return bytes;
}

static void describe(struct diagnosis *diagnosis, const struct evidence *evidence,
                     const struct gpu_snapshot *gpu, const struct replay_process *process,
                     const struct gpu_snapshot *home)
{
    struct finding *finding =
        finding_add(diagnosis, "stray-context",
                    home ? "A worker holds memory on a GPU that is not its own."
                         : "A process with no model of its own uses the GPU beside the engine.");
    EVIDENCE(finding, "%s has about %s on GPU %u, its context included.", process_title(process),
             BYTES(bytes_of(gpu, process)), gpu->gpu->ordinal);
    if (home) {
        EVIDENCE(finding, "Its weights are on GPU %u.", home->gpu->ordinal);
        FIX(finding, "Set the device in each of its threads before any CUDA call, or show each "
                     "worker only its own GPU with CUDA_VISIBLE_DEVICES.");
    } else if (!finding_advise(diagnosis, evidence, PREPROCESS_ON_CPU, 0)) {
        FIX(finding, "Keep that process's work, such as preparing images, on the CPU.");
    }
    if (evidence->failure)
        finding_shrink_cache(diagnosis, evidence,
                             bytes_of(gpu, process) + 2 * evidence->failure->bytes);
}

void find_stray_context(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->gpu_count; i++) {
        const struct gpu_snapshot *gpu = &evidence->gpus[i];
        if (evidence->failure ? gpu != evidence->gpu || !evidence_is_full(evidence)
                              : evidence->is_at_sizing)
            continue;
        FOR_EACH (user, gpu->gpu->users) {
            const struct replay_process *process = user->process;
            const struct gpu_snapshot *home = home_of(evidence, process);
            if (model_bytes(gpu, process) || !model_bytes(gpu, NULL) ||
                (!home && !evidence->failure))
                continue;
            uint64_t bytes = bytes_of(gpu, process);
            bool has_failed = evidence->failure && evidence->failure->process == process;
            if (has_failed && phase_is_weights(evidence_phase(evidence)))
                continue; /* it was about to have a model here */
            if (evidence->failure && !has_failed &&
                (bytes < evidence_shortfall_bytes(evidence) ||
                 percent_of_gpu(bytes, gpu) < (home ? 2U : 5U)))
                continue;
            describe(diagnosis, evidence, gpu, process, home);
            return;
        }
    }
}
