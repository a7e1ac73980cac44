/* Assembles the post-mortem from the summary, the snapshots and the findings. */
#include "analyzer/report/postmortem.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/diagnose/rank.h"

static int by_host_and_ordinal(const void *left, const void *right)
{
    return replay_compare_gpus((*(const struct gpu_snapshot *const *)left)->gpu,
                               (*(const struct gpu_snapshot *const *)right)->gpu);
}

static struct moment resolve(struct postmortem *report, struct moment moment)
{
    const struct failure *recovered = &report->summary->failures.recovered;
    if (moment.kind == AT_DEFAULT)
        moment.kind = report->failure ? AT_FAILURE : AT_PEAK;
    FOR_EACH (gap, report->summary->gaps)
        if (moment.kind == AT_TIME && moment.time_us > gap->start_us &&
            moment.time_us < gap->end_us)
            *LIST_ADD(report->notes) =
                format("the events of pid %u at that time were dropped, so it is shown as it was "
                       "%s earlier",
                       gap->process->trace->header.pid, time_span(moment.time_us - gap->start_us));
    if (moment.kind != AT_FAILURE)
        return moment;
    report->shown_failure = report->failure ? report->failure : recovered->step ? recovered : NULL;
    if (report->shown_failure)
        return (struct moment){AT_FAILURE, .step = report->shown_failure->step};
    *LIST_ADD(report->notes) = "nothing ran out of memory, so the peak is shown";
    return (struct moment){.kind = AT_PEAK};
}

static void note_unknowns(struct postmortem *report, const struct gpu_snapshot *snapshot)
{
    uint32_t ordinal = snapshot->gpu->ordinal;
    if (!snapshot->is_total_known)
        *LIST_ADD(report->notes) =
            format("the size of GPU %u is unknown, since no driver answered; "
                   "its total is only what the launch held",
                   ordinal);
    else if (!snapshot->is_free_measured)
        *LIST_ADD(report->notes) = format("free memory on GPU %u was not read, so what is shown as "
                                          "free includes contexts and other processes",
                                          ordinal);
    else if (snapshot->others_view != OTHERS_KNOWN)
        *LIST_ADD(report->notes) = format(
            "%s, so other processes count as untracked; at this launch's first use of it, they and "
            "the context held %s",
            format(
                snapshot->others_view == OTHERS_MISNAMED
                    ? "NVML's process ids for GPU %u are not the ones seen here, as in a container"
                    : "NVML did not say what each process holds on GPU %u",
                ordinal),
            BYTES(snapshot->first_beyond_bytes));
}

static void note_early_peak(struct postmortem *report, struct moment moment)
{
    const struct gpu_summary *gpu =
        report->focus ? &report->summary->gpus.items[report->focus->gpu->index] : NULL;
    if (moment.kind == AT_PEAK && !moment.is_once_started && gpu && gpu->started_peak_step)
        *LIST_ADD(report->notes) =
            format("the peak came during start-up, before the KV cache of %s was made",
                   BYTES(gpu->started_peak.phase_bytes[PHASE_KV_CACHE]));
}

static void show(struct postmortem *report, const struct gpu_snapshot *snapshots)
{
    size_t count = report->summary->gpus.count;
    report->gpus = keep_zeroed(count, sizeof(struct gpu_snapshot *));
    for (size_t i = 0; i < count; i++) {
        const struct gpu_snapshot *snapshot = report->gpus[i] = &snapshots[i];
        if (!report->focus || snapshot->usage.held_bytes > report->focus->usage.held_bytes)
            report->focus = snapshot;
        note_unknowns(report, snapshot);
    }
    qsort(report->gpus, count, sizeof(struct gpu_snapshot *), by_host_and_ordinal);
    if (report->shown_failure)
        report->focus = &snapshots[report->shown_failure->gpu->index];
}

/* The GPU on which the launch gave up just after asking how much was free, or -1. Of several, the
 * one with most in use decided. */
static long gpu_at_sizing(const struct launch_summary *summary)
{
    long chosen = -1;
    if (summary->outcome != OUTCOME_FAILED && summary->outcome != OUTCOME_KILLED)
        return -1;
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct gpu_summary *gpu = &summary->gpus.items[i];
        if (gpu->has_started || gpu->has_grown_since)
            return -1;
        if (gpu->query_step && summary->end_us - gpu->query_us < 120 * SECOND_US &&
            (chosen < 0 || gpu->queried_bytes > summary->gpus.items[chosen].queried_bytes))
            chosen = (long)i;
    }
    return chosen;
}

/* Returns NULL, or what suggests that some route to the driver escaped the tracer. */
static const char *sign_of_missed_calls(const struct evidence *evidence)
{
    FOR_EACH (process, evidence->summary->replay->processes) {
        const struct ledger *ledger = process->ledger;
        uint64_t graph_bytes = 0; /* a graph's allocations may be freed outside it */
        for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
            graph_bytes += ledger->devices[ordinal].graph_bytes;
        if (process->trace->damage)
            continue;
        if (ledger->orphan_tensors)
            return format("%s made tensors in memory that the trace did not see allocated",
                          process_title(process));
        if (ledger->unknown_frees && !graph_bytes)
            return format("%s freed memory that the trace did not see allocated",
                          process_title(process));
    }
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t usual_bytes = evidence_context_bytes(evidence) +
                           (gpu->others_view == OTHERS_KNOWN ? 0 : gpu->first_beyond_bytes);
    if (evidence->summary->is_complete &&
        percent_of_gpu(less_by(gpu->untracked_bytes, usual_bytes), gpu) >= 4)
        return format("%s of GPU %u is untracked, which is more than contexts and kernels take%s",
                      BYTES(gpu->untracked_bytes), gpu->gpu->ordinal,
                      gpu->others_view == OTHERS_KNOWN ? "" : ", unless another process came");
    return NULL;
}

/* A diagnosis looks at its own moment, whichever is shown. */
static void diagnose(struct postmortem *report, const struct gpu_snapshot *shown)
{
    const struct launch_summary *summary = report->summary;
    long sizing = gpu_at_sizing(summary);
    struct evidence evidence = {.summary = summary,
                                .model = &report->model,
                                .hosts = &report->hosts,
                                .failure = report->failure,
                                .is_at_sizing = sizing >= 0,
                                .is_failure_shown = report->shown_failure,
                                .gpu_count = summary->gpus.count};
    evidence_set_config(&evidence, &report->setup);
    struct moment moment = {.kind = AT_PEAK};
    FOR_EACH (gpu, summary->gpus)
        moment.is_once_started |= gpu->started_peak_step != 0;
    if (report->failure || sizing >= 0)
        moment = (struct moment){AT_FAILURE, .step = report->failure
                                                         ? report->failure->step
                                                         : summary->gpus.items[sizing].query_step};
    evidence.gpus = moment.kind == report->moment && sizing < 0 && !moment.is_once_started
                        ? shown
                        : snapshot_take(summary, moment);

    if (report->failure)
        evidence.gpu = report->failure_gpu = &evidence.gpus[report->failure->gpu->index];
    else if (sizing >= 0)
        evidence.gpu = &evidence.gpus[sizing];
    for (size_t i = 0; moment.kind == AT_PEAK && i < evidence.gpu_count; i++)
        if (!evidence.gpu || evidence.gpus[i].usage.held_bytes > evidence.gpu->usage.held_bytes)
            evidence.gpu = &evidence.gpus[i];
    if (!evidence.gpu)
        return;

    struct diagnosis diagnosis = rank_causes(&evidence);
    report->findings = diagnosis.findings;
    report->has_cause = diagnosis.has_cause;
    if (diagnosis.is_refusal)
        report->outcome = OUTCOME_REFUSED;
    const char *sign = sign_of_missed_calls(&evidence);
    if (sign)
        *LIST_ADD(report->notes) = format(
            "allocations may have been missed: %s. Run `vlmtrace doctor` where it ran", sign);
    double fraction = evidence_inferred_fraction(&evidence);
    if (fraction > 0)
        launch_config_infer(
            &report->setup, ROLE_MEMORY_FRACTION, format("%.2f", fraction),
            "from the KV cache's size, as the share in use; an engine may stop short of what "
            "it is given");
}

static struct model learn_model(const struct replay *replay)
{
    struct model model = model_from_facts((text_list){0});
    FOR_EACH (process, replay->processes)
        if (!*model.path)
            model = model_from_facts(process->inputs);
    return model;
}

struct postmortem *postmortem_make(const struct launch_summary *summary, struct moment moment,
                                   const struct model *model)
{
    struct postmortem *report = keep_zeroed(1, sizeof *report);
    *report = (struct postmortem){.summary = summary,
                                  .outcome = summary->outcome,
                                  .holder_limit = DEFAULT_HOLDERS,
                                  .model = model ? *model : learn_model(summary->replay),
                                  .hosts = hosts_describe(summary)};
    report->setup = launch_config_learn(summary->replay, report->model.type);
    FOR_EACH (note, summary->notes)
        *LIST_ADD(report->notes) = *note;
    if (summary->failures.fatal.step)
        report->failure = &summary->failures.fatal;

    moment = resolve(report, moment);
    report->moment = moment.kind;
    const struct gpu_snapshot *snapshots = snapshot_take(summary, moment);
    show(report, snapshots);
    note_early_peak(report, moment);
    diagnose(report, snapshots);
    return report;
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

const uint64_t *postmortem_steps(const struct postmortem *report)
{
    LIST(uint64_t) steps = {0};
    for (size_t i = 0; i < report->summary->gpus.count; i++)
        *LIST_ADD(steps) = report->gpus[i]->step;
    *LIST_ADD(steps) = UINT64_MAX;
    LIST_SORT(steps, earliest_first);
    return steps.items;
}
