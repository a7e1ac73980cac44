/* Counts GPUs. */
#include "analyzer/diagnose/remedies/more_gpus.h"

#include <string.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/forecast/loading.h"

uint64_t more_gpus_model_bytes(const struct evidence *evidence)
{
    const struct model_load *load = loading_current(evidence);
    return larger(evidence->model->weight_bytes,
                  load && (load->files.bytes || load->files.archive_bytes)
                      ? load->files.bytes + load->files.archive_bytes +
                            less_by(loading_held_bytes(evidence), load->held_bytes)
                      : 0);
}

/* A tenth of each GPU, and its context, go to the KV cache and to work. Whole layers, as a program
 * deals them out by itself, leave more unused than an engine's slices. */
uint64_t more_gpus_needed(const struct evidence *evidence)
{
    uint64_t room_bytes = larger(evidence_has_tensors(evidence) && !evidence->fraction_flag
                                     ? evidence_capacity_bytes(evidence) / 3 * 2
                                     : less_by(evidence->gpu->total_bytes / 10 * 9, 512 * MIB),
                                 1);
    return larger((more_gpus_model_bytes(evidence) + room_bytes - 1) / room_bytes, 2) *
           larger(budget_ranks(evidence, ROLE_DATA_PARALLEL), 1);
}

/* A GPU that the program only asked about is idle. */
static uint64_t seen_busy(const struct evidence *evidence)
{
    uint64_t count = 0;
    for (size_t i = 0; i < evidence->gpu_count; i++) {
        const struct gpu_snapshot *gpu = &evidence->gpus[i];
        count += gpu == evidence->gpu ||
                 percent_of_gpu(evidence->summary->gpus.items[i].peak.held_bytes, gpu) >= 1 ||
                 gpu->gpu->users.items[0].process != evidence->gpu->gpu->users.items[0].process;
    }
    return count;
}

/* A rank that has not begun to load is not idle. */
uint64_t more_gpus_busy(const struct evidence *evidence)
{
    return larger(seen_busy(evidence), budget_ranks(evidence, ROLE_TENSOR_PARALLEL) *
                                           budget_ranks(evidence, ROLE_PIPELINE_PARALLEL) *
                                           budget_ranks(evidence, ROLE_DATA_PARALLEL));
}

uint64_t more_gpus_idle(const struct evidence *evidence)
{
    uint64_t count = evidence->gpu_count;
    FOR_EACH (unused, evidence->hosts->unused_gpus)
        count += !strcmp(unused->host, evidence->gpu->gpu->host) &&
                 (!unused->gpu.is_free_known ||
                  unused->gpu.free_bytes >= evidence->gpu->total_bytes / 4 * 3);
    return less_by(count, more_gpus_busy(evidence));
}

/* Tensor parallelism wants a power of two. With the size unknown, the most is the safest. */
uint64_t more_gpus_to_spread(const struct evidence *evidence)
{
    uint64_t busy = more_gpus_busy(evidence), visible = busy + more_gpus_idle(evidence), count = 0;
    uint64_t needed = more_gpus_model_bytes(evidence) ? more_gpus_needed(evidence) : 0;
    uint64_t groups = larger(budget_ranks(evidence, ROLE_PIPELINE_PARALLEL) *
                                 budget_ranks(evidence, ROLE_DATA_PARALLEL),
                             1);
    /* Nothing says what a program of the user's own needs to work in. */
    uint64_t wanted =
        needed + (!evidence->setup->engine &&
                  more_gpus_model_bytes(evidence) > evidence_capacity_bytes(evidence) / 2 * needed);
    for (uint64_t next = 2; next * groups <= visible && (!needed || count < wanted); next *= 2)
        if (next * groups > busy && evidence->model->heads % next == 0)
            count = next * groups;
    return count >= needed ? count : 0;
}

uint64_t more_gpus_to_join(const struct evidence *evidence)
{
    uint64_t replicas = budget_ranks(evidence, ROLE_DATA_PARALLEL),
             ranks = replicas * budget_ranks(evidence, ROLE_TENSOR_PARALLEL);
    bool divides = replicas > 1 && !(ranks & (ranks - 1)) && evidence->model->heads % ranks == 0;
    return divides ? replicas : 0;
}

uint64_t more_gpus_stages(const struct evidence *evidence)
{
    uint64_t busy = larger(more_gpus_busy(evidence), 1),
             stages = (more_gpus_needed(evidence) + busy - 1) / busy;
    return more_gpus_model_bytes(evidence) && stages > 1 &&
                   stages * busy <= busy + more_gpus_idle(evidence)
               ? stages
               : 0;
}
