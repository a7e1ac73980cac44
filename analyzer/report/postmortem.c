/* Assembles the post-mortem from the summary, the snapshots and the findings. */
#include "analyzer/report/postmortem.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/happening.h"
#include "analyzer/diagnose/rank.h"
#include "analyzer/measure/stack_names.h"
#include "analyzer/privacy/scrub.h"
#include "analyzer/report/notes.h"

/* The simulator's end in "simulated-gp". */
#define SIMULATED_UUID "GPU-*-7369-6d75-6c61-7465642d6770"

static int by_host_and_ordinal(const void *left, const void *right)
{
    return gpu_compare((*(const struct gpu_snapshot *const *)left)->gpu,
                       (*(const struct gpu_snapshot *const *)right)->gpu);
}

static struct moment moment_of(const struct failure *failure)
{
    return (struct moment){AT_FAILURE, failure->step, .time_us = failure->time_us};
}

static struct moment moment_to_show(struct postmortem *report, bool skips_start_up)
{
    const struct failure *recovered = failures_recovered(&report->summary->failures);
    struct moment moment = report->summary->moment;
    if (moment.kind == AT_DEFAULT)
        moment = (struct moment){report->failure ? AT_FAILURE : AT_PEAK,
                                 .is_once_started = skips_start_up};
    if (moment.kind != AT_FAILURE)
        return moment;
    report->shown_failure = report->failure ? report->failure : recovered;
    return report->shown_failure ? moment_of(report->shown_failure)
                                 : (struct moment){.kind = AT_PEAK};
}

/* Returns NULL if there is no GPU. */
static const struct gpu_snapshot *fullest(const struct gpu_snapshot *gpus, size_t count)
{
    const struct gpu_snapshot *found = NULL;
    for (size_t i = 0; i < count; i++)
        if (!found || gpus[i].usage.held_bytes > found->usage.held_bytes)
            found = &gpus[i];
    return found;
}

static void show(struct postmortem *report, const struct gpu_snapshot *gpus, struct moment moment)
{
    const struct launch_summary *summary = report->summary;
    report->moment = moment.kind;
    report->focus = report->shown_failure ? &gpus[report->shown_failure->gpu->index]
                                          : fullest(gpus, summary->gpus.count);
    notes_on_traces(&report->notes, summary);
    if (moment.kind == AT_TIME)
        notes_on_time(&report->notes, summary, moment.time_us);
    if (summary->moment.kind == AT_FAILURE && !report->shown_failure)
        *LIST_ADD(report->notes) = "nothing ran out of memory, so the peak is shown";
    for (size_t i = 0; i < summary->gpus.count; i++)
        notes_on_gpu(&report->notes, &gpus[i], summary->gaps);
    if (moment.kind == AT_PEAK && !moment.is_once_started && report->focus)
        notes_on_peak(&report->notes, &summary->gpus.items[report->focus->gpu->index]);
}

/* The GPU on which the launch gave up just after asking how much was free, or -1. Of several, the
 * one with most in use decided. */
static long gpu_at_sizing(const struct launch_summary *summary)
{
    long chosen = -1;
    bool has_refused = observed_learn(summary->replay).refusal;
    if (!has_refused && summary->outcome != OUTCOME_FAILED && summary->outcome != OUTCOME_KILLED)
        return -1;
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct gpu_summary *gpu = &summary->gpus.items[i];
        if (!has_refused && (gpu->has_started || gpu->has_grown_since))
            return -1;
        if (gpu->query_step && (has_refused || summary->end_us - gpu->query_us < 120 * SECOND_US) &&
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
    if (evidence->summary->is_complete && !evidence_is_shared(evidence) &&
        percent_of_gpu(less_by(gpu->untracked_bytes, usual_bytes), gpu) >= 4)
        return format(
            "%s of GPU %u is untracked, which is more than CUDA contexts and kernels take%s",
            BYTES(gpu->untracked_bytes), gpu->gpu->ordinal,
            gpu->others_view == OTHERS_KNOWN ? "" : ", unless another process came");
    return NULL;
}

/* A diagnosis looks at its own moment, whichever is shown. */
static struct moment moment_to_diagnose(const struct launch_summary *summary)
{
    long sizing = gpu_at_sizing(summary);
    if (summary->failures.fatal.step)
        return moment_of(&summary->failures.fatal);
    /* An engine that was given its cache's size last asks before it loads the model. */
    const struct gpu_summary *gpu = sizing >= 0 ? &summary->gpus.items[sizing] : NULL;
    if (gpu && gpu->queried_bytes >= usage_weights(&gpu->peak) / 2)
        return (struct moment){AT_FAILURE, gpu->query_step, .time_us = gpu->query_us};
    return (struct moment){AT_PEAK, .is_once_started = true};
}

static void diagnose(struct postmortem *report, const struct gpu_snapshot *gpus,
                     const struct work *work, uint64_t spare_bytes)
{
    const struct launch_summary *summary = report->summary;
    long sizing = gpu_at_sizing(summary);
    struct evidence evidence = {.summary = summary,
                                .model = &report->model,
                                .hosts = &report->hosts,
                                .failure = report->failure,
                                .work = report->failure ? work : NULL,
                                .is_at_sizing = sizing >= 0,
                                .is_failure_shown = report->shown_failure,
                                .gpus = gpus,
                                .gpu_count = summary->gpus.count,
                                .spare_bytes = spare_bytes};
    evidence_set_config(&evidence, &report->setup);
    if (report->failure)
        evidence.gpu = report->failure_gpu = &evidence.gpus[report->failure->gpu->index];
    else if (sizing >= 0)
        evidence.gpu = &evidence.gpus[sizing];
    else
        evidence.gpu = fullest(gpus, evidence.gpu_count);
    if (!evidence.gpu)
        return;

    evidence.happening = happening_of(&evidence);
    struct account account = account_make(&evidence);
    struct diagnosis diagnosis = rank(&account);
    memcpy(report->account_bytes, account.rows, sizeof account.rows);
    report->deficit = account.deficit;
    report->input = work->inputs.failed.kind ? work->inputs.failed : account.spike.input;
    report->largest_input = inputs_largest(&work->inputs, &report->input);
    report->usable_bytes = evidence_free_bytes(&evidence);
    report->work_start_us = work->start_us;
    report->findings = diagnosis.findings;
    report->has_cause = diagnosis.has_cause;
    if (diagnosis.has_cause && evidence.happening == ENGINE_GAVE_UP)
        report->outcome = OUTCOME_REFUSED;
    if (diagnosis.has_cause)
        report->outlook = (struct outlook){0};
    outlook_end(&report->outlook, summary, &report->setup, &report->model);
    FOR_EACH (gpu, report->outlook.gpus)
        notes_on_rise(&report->notes, gpu);
    const char *sign = sign_of_missed_calls(&evidence);
    if (sign)
        *LIST_ADD(report->notes) = format(
            "allocations may have been missed: %s. Run `vlmtrace doctor` where it ran", sign);
    double fraction = budget_inferred_fraction(&evidence);
    if (fraction > 0)
        launch_config_infer(&report->setup, ROLE_MEMORY_FRACTION, format("%.2f", fraction),
                            "from the KV cache's size; the engine may have been given more");
}

static struct model learn_model(const struct replay *replay)
{
    struct model model = model_from_facts((text_list){0});
    FOR_EACH (process, replay->processes)
        if (!*model.path)
            model = model_from_facts(process->inputs);
    return model;
}

static bool are_at_same_steps(const struct gpu_snapshot *some, const struct gpu_snapshot *others,
                              size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (some[i].step != others[i].step || some[i].time_us != others[i].time_us)
            return false;
    return true;
}

static const struct gpu_snapshot **in_order(const struct gpu_snapshot *gpus, size_t count)
{
    const struct gpu_snapshot **sorted = keep_zeroed(count, sizeof(struct gpu_snapshot *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &gpus[i];
    qsort(sorted, count, sizeof(struct gpu_snapshot *), by_host_and_ordinal);
    return sorted;
}

/* All that needs the first replay's results has its observer here. Returns the GPUs for the
 * diagnosis. */
static const struct gpu_snapshot *measure(struct postmortem *report, struct launch_summary *summary,
                                          const struct launch_files *view,
                                          const struct postmortem_request *request,
                                          struct work *work)
{
    size_t count = summary->gpus.count;
    struct moment moment = moment_to_show(report, request->skips_start_up);
    struct gpu_snapshot *shown = snapshots_new(summary, moment);
    struct gpu_snapshot *diagnosed = snapshots_new(summary, moment_to_diagnose(summary));

    observer_list observers = {0};
    *LIST_ADD(observers) = snapshots_observer(shown, count);
    if (are_at_same_steps(shown, diagnosed, count))
        diagnosed = shown;
    else
        *LIST_ADD(observers) = snapshots_observer(diagnosed, count);
    if (report->failure)
        *LIST_ADD(observers) = work_observer(work, report->failure);
    else
        outlook_observe(&report->outlook, summary, &observers);
    extras_observe(
        &report->extras,
        &(struct extras_request){request->extras, summary, moment, shown, request->step_limit},
        &observers);
    summary_repeat(summary, view, observers);

    extras_end(&report->extras);
    report->gpus = in_order(shown, count);
    show(report, shown, moment);
    return diagnosed;
}

struct postmortem *postmortem_make(struct launch_summary *summary,
                                   const struct postmortem_request *request)
{
    static const struct postmortem_request plain;
    request = request ? request : &plain;
    struct postmortem *report = keep_zeroed(1, sizeof *report);
    *report = (struct postmortem){.summary = summary,
                                  .outcome = summary->outcome,
                                  .failure = summary->failures.fatal.step ? &summary->failures.fatal
                                                                          : NULL,
                                  .holder_limit = DEFAULT_HOLDERS};
    FOR_EACH (gpu, summary->replay->gpus)
        report->is_simulated |= text_matches(SIMULATED_UUID, (*gpu)->uuid);
    struct scrubber *scrubber = request->scrubber;
    if (request->hides_names && !scrubber)
        scrubber = scrubber_new(&report->summary, 1, false);
    struct work work = {0};
    const struct gpu_snapshot *diagnosed =
        measure(report, summary, scrubber ? scrub_launch(scrubber, summary) : NULL, request, &work);

    report->hosts = hosts_describe(summary);
    report->model = request->model ? *request->model : learn_model(summary->replay);
    if (request->model && scrubber)
        report->model.path = scrub_path(scrubber, report->model.path);
    report->setup = launch_config_learn(summary->replay, report->model.type);
    diagnose(report, diagnosed, &work, request->spare_bytes);
    FOR_EACH (finding, report->findings)
        report->shows_slack_segments |= report->failure && !strcmp(finding->id, "fragmentation");
    return report;
}

struct postmortem *postmortem_of(struct launch_files *launch,
                                 const struct postmortem_request *request)
{
    return postmortem_make(summary_make(launch, request ? request->at : NULL), request);
}

const char *postmortem_engine(const struct postmortem *report)
{
    const struct launch_config *setup = &report->setup;
    return setup->engine
               ? format("%s%s%s", setup->engine->name, *setup->version ? " " : "", setup->version)
               : NULL;
}
