/* Runs the diagnoses in order, and holds the tests that they share. */
#include "analyzer/findings/findings.h"

#include "analyzer/times.h"

#define LAYER_NAMES "*Layer|*Block|*_layer|*_layer_*|layer_*"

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

bool finding_exists(const struct postmortem *report, const char *ids)
{
    FOR_EACH (finding, report->findings)
        if (text_matches(ids, finding->id))
            return true;
    return false;
}

bool stack_mentions(const struct replay_process *process, uint32_t stack, const char *patterns,
                    size_t depth)
{
    for (struct place place; depth-- && postmortem_next_place(process, &stack, &place);)
        if (text_matches(patterns, place.function) || text_matches(patterns, place.class_name))
            return true;
    return false;
}

bool is_piled_up(const struct holder *holder, const struct gpu_snapshot *gpu)
{
    const uint64_t most_layers = 256;
    enum phase phase = holder->label.phase;
    const struct run *run = &gpu->history.runs[phase];
    bool is_vague = phase == PHASE_UNKNOWN && holder->label.stage == STAGE_OTHER;
    bool is_slow = holder->last.time_us - holder->first.time_us > 60 * SECOND_US &&
                   holder->label.stage == STAGE_SERVE;
    if (phase_is_weights(phase) || stage_is_start_up(holder->label.stage) || holder->count < 8 ||
        (!is_slow && __builtin_popcountll(holder->waves) < (is_vague ? 12 : 7)))
        return false;
    if (run->is_marked_off)
        return !run->start_step || holder->first.step < run->start_step;
    return holder->count > most_layers ||
           (phase != PHASE_KV_CACHE &&
            !stack_mentions(holder->process, holder->stack, LAYER_NAMES, SIZE_MAX));
}

uint64_t piled_up_bytes(const struct gpu_snapshot *gpu, enum phase phase)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, gpu->holders)
        if ((phase == PHASE_COUNT || holder->label.phase == phase) && is_piled_up(holder, gpu))
            bytes += holder->bytes;
    return bytes;
}

uint64_t shortfall_bytes(const struct failure *failure, const struct gpu_snapshot *gpu)
{
    return failure->bytes > gpu->free_bytes ? failure->bytes - gpu->free_bytes : 0;
}

bool is_gpu_full(const struct failure *failure, const struct gpu_snapshot *gpu)
{
    /* PyTorch rounds a request up to a segment, and the driver keeps a little back. */
    const uint64_t slack_bytes = 64 * MIB;
    if (!failure->bytes || !gpu->is_total_known || memory_is_on_host(failure->memory) ||
        failure->memory == VLMT_ADDRESSES)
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
    uint64_t foreign_bytes = less_by(gpu->untracked_bytes, usual_bytes) +
                             (percent_of_gpu(gpu->others_bytes, gpu) >= 10 ? gpu->others_bytes : 0);
    return foreign_bytes && foreign_bytes >= shortfall_bytes(failure, gpu);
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
