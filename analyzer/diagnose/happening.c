/* Holds a failure against what was free, and an ending against the host's last samples. */
#include "analyzer/diagnose/happening.h"

#include <signal.h>

#include "analyzer/base/exit_status.h"
#include "analyzer/base/times.h"

enum {
    SLACK_BYTES = 64 * MIB, /* PyTorch rounds up to a segment, and the driver keeps a little back */
    CONTEXT_BYTES = 768 * MIB,
};

static enum happening judge_failure(const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (memory_is_on_host(failure->memory))
        return PINNING_FAILED;
    if (!failure->bytes)
        return gpu->is_free_measured && gpu->free_bytes < CONTEXT_BYTES ? GPU_WAS_FULL
                                                                        : FAILED_UNMEASURED;
    if (gpu->is_total_known && failure->memory != VLMT_ADDRESSES &&
        less_by(evidence_free_bytes(evidence), SLACK_BYTES) < failure->bytes)
        return GPU_WAS_FULL;
    return gpu->is_free_measured ? LIMIT_REFUSED : FAILED_UNMEASURED;
}

/* Samples are a second apart, and the last may be two of them before the end. */
static bool is_near(uint64_t left_bytes, uint64_t limit_bytes, const struct host_samples *samples)
{
    const struct host_memory *last = &samples->host, *earlier = &samples->earlier_host;
    uint64_t seconds = larger(1, (last->time_us - earlier->time_us) / SECOND_US);
    uint64_t growth_bytes =
        earlier->time_us ? less_by(last->resident_bytes, earlier->resident_bytes) / seconds : 0;
    /* Near a limit, what is resident stays level, since mapped files give up their pages. */
    if (earlier->limit_bytes)
        keep_larger(&growth_bytes, less_by(last->group_bytes, earlier->group_bytes) / seconds);
    /* A long call for an integrated GPU's memory shows only in what is left. */
    if (last->shared_bytes && earlier->time_us)
        keep_larger(&growth_bytes, less_by(earlier->available_bytes + earlier->shared_bytes,
                                           last->available_bytes + last->shared_bytes) /
                                       seconds);
    return left_bytes <= limit_bytes / 25 + smaller(2 * growth_bytes, limit_bytes / 3);
}

bool happening_is_group_full(const struct replay_process *process)
{
    const struct host_memory *last = &process->host_samples.host;
    return last->limit_bytes && is_near(less_by(last->limit_bytes, last->group_bytes),
                                        last->limit_bytes, &process->host_samples);
}

/* An integrated GPU can take all that is left between two samples. */
bool happening_is_host_full(const struct replay_process *process)
{
    const struct host_memory *last = &process->host_samples.host;
    uint64_t later_bytes = less_by(host_shared_bytes(process->ledger), last->shared_bytes);
    return last->total_bytes && is_near(less_by(last->available_bytes, later_bytes),
                                        last->total_bytes, &process->host_samples);
}

const struct replay_process *happening_host_victim(const struct launch_summary *summary)
{
    if (!summary_ended_badly(summary) || (summary->signal && summary->signal != SIGKILL))
        return NULL;
    FOR_EACH (process, summary->replay->processes)
        if (summary_process_outcome(summary, process->trace) == OUTCOME_KILLED &&
            process->host_samples.host.total_bytes &&
            (happening_is_group_full(process) || happening_is_host_full(process)))
            return process;
    return NULL;
}

static bool was_stopped(const struct launch_summary *summary)
{
    int signal = summary->signal ? summary->signal : summary->exit_status - EXIT_SIGNAL_BASE;
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

/* Any program may ask what is free. Only one that shares the GPU out gives up over the answer. */
static bool has_a_budget(const struct evidence *evidence)
{
    FOR_EACH (growth, evidence->gpu->stages.all)
        if (growth->stage == STAGE_PROFILE)
            return true;
    return evidence->fraction_flag;
}

/* An engine refuses between its loads and trial runs, and with one of the plain exceptions. */
static bool has_crashed(const struct observed *observed)
{
    if (!observed->raiser)
        return false;
    struct label label = catalog_label(&observed->raiser->ledger->catalog, observed->raise_stack);
    return label.stage == STAGE_PROFILE || label.stage == STAGE_WARM_UP ||
           label.stage == STAGE_CAPTURE || phase_is_weights(label.phase) ||
           !text_matches("ValueError|RuntimeError|AssertionError", observed->exception);
}

enum happening happening_of(const struct evidence *evidence)
{
    if (evidence->failure)
        return judge_failure(evidence);
    if (happening_host_victim(evidence->summary))
        return HOST_RAN_OUT;
    if (evidence->setup->observed.refusal)
        return ENGINE_GAVE_UP;
    return evidence->is_at_sizing && has_a_budget(evidence) && !was_stopped(evidence->summary) &&
                   !has_crashed(&evidence->setup->observed)
               ? ENGINE_GAVE_UP
               : NOTHING_FAILED;
}
