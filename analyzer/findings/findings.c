/* Runs the diagnoses in order, and holds the tests that they share. */
#include "analyzer/findings/findings.h"

#define MIB ((uint64_t)1 << 20)

void findings_diagnose(struct postmortem *report)
{
#define RUN_CAUSE(name) find_##name(report, report->failure, report->failure_gpu);
    if (report->failure) {
        CAUSES(RUN_CAUSE)
    }
    find_recovered(report);
}

struct finding *finding_add(struct postmortem *report, const char *id, const char *summary)
{
    struct finding *finding = LIST_ADD(report->findings);
    *finding = (struct finding){.id = id, .summary = summary};
    return finding;
}

uint64_t shortfall_bytes(const struct failure *failure, const struct gpu_snapshot *gpu)
{
    return failure->bytes > gpu->free_bytes ? failure->bytes - gpu->free_bytes : 0;
}

bool is_gpu_full(const struct failure *failure, const struct gpu_snapshot *gpu)
{
    /* PyTorch rounds a request up to a segment, and the driver keeps a little back. */
    const uint64_t slack_bytes = 64 * MIB;
    if (!failure->bytes || memory_is_on_host(failure->memory) || failure->memory == VLMT_ADDRESSES)
        return false;
    return gpu->free_bytes < slack_bytes || gpu->free_bytes - slack_bytes < failure->bytes;
}

bool is_crowded_out(const struct failure *failure, const struct gpu_snapshot *gpu)
{
    /* A context takes about 500 MiB. With an engine's kernels it grows, the more on a large GPU. */
    uint64_t usual_bytes = 1536 * MIB + gpu->total_bytes / 40;
    if (usual_bytes > gpu->total_bytes / 4)
        usual_bytes = gpu->total_bytes / 4 > 640 * MIB ? gpu->total_bytes / 4 : 640 * MIB;
    usual_bytes += gpu->process_count > 1 ? (gpu->process_count - 1) * 640 * MIB : 0;
    return gpu->untracked_bytes > usual_bytes &&
           gpu->untracked_bytes - usual_bytes >= shortfall_bytes(failure, gpu);
}

bool is_fragmented(const struct failure *failure, const struct gpu_snapshot *gpu,
                   uint64_t need_bytes)
{
    uint64_t cached_bytes = gpu->usage.cached_bytes;
    return cached_bytes >= failure->bytes && cached_bytes >= need_bytes / 2 &&
           percent_of_gpu(cached_bytes, gpu) >= 5;
}

uint64_t room_after_weights(const struct gpu_snapshot *gpu)
{
    uint64_t bytes = gpu->free_bytes + gpu->usage.held_bytes;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        bytes -= phase_is_weights(phase) ? gpu->usage.phase_bytes[phase] : 0;
    return bytes;
}

unsigned percent_of_gpu(uint64_t bytes, const struct gpu_snapshot *gpu)
{
    double percent = gpu->total_bytes ? 100.0 * (double)bytes / (double)gpu->total_bytes : 0;
    return percent < 1e9 ? (unsigned)(percent + 0.5) : 1000000000U;
}
