/* Assembles the post-mortem from the survey, the snapshots and the findings. */
#include "analyzer/postmortem.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/findings/findings.h"

static int by_host_and_ordinal(const void *left, const void *right)
{
    const struct replay_gpu *a = (*(const struct gpu_snapshot *const *)left)->gpu;
    const struct replay_gpu *b = (*(const struct gpu_snapshot *const *)right)->gpu;
    int order = strcmp(a->host, b->host);
    if (!order)
        order = COMPARE(a->ordinal, b->ordinal);
    return order ? order : COMPARE(a->index, b->index);
}

static struct moment resolve(struct postmortem *report, struct moment moment)
{
    const struct failure *recovered = &report->survey->failures.recovered;
    if (moment.kind == AT_DEFAULT)
        moment.kind = report->failure ? AT_FAILURE : AT_PEAK;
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

static void show(struct postmortem *report, const struct gpu_snapshot *snapshots)
{
    size_t count = report->survey->gpus.count;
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

struct postmortem *postmortem_make(const struct survey *survey, struct moment moment)
{
    struct postmortem *report = keep_zeroed(1, sizeof *report);
    *report = (struct postmortem){.survey = survey,
                                  .outcome = survey->outcome,
                                  .setup = setup_learn(survey->replay),
                                  .machines = machines_describe(survey)};
    FOR_EACH (note, survey->notes)
        *LIST_ADD(report->notes) = *note;
    if (survey->failures.fatal.step)
        report->failure = &survey->failures.fatal;

    moment = resolve(report, moment);
    report->moment = moment.kind;
    const struct gpu_snapshot *snapshots = snapshot_take(survey, moment);
    show(report, snapshots);

    if (report->failure && moment.kind != AT_FAILURE)
        snapshots =
            snapshot_take(survey, (struct moment){AT_FAILURE, .step = report->failure->step});
    if (report->failure)
        report->failure_gpu = &snapshots[report->failure->gpu->index];
    findings_diagnose(report);
    return report;
}

static long number_after(const char *text, const char *prefix)
{
    const char *found = strstr(text, prefix);
    const char *digits = found ? found + strlen(prefix) : "";
    return *digits >= '0' && *digits <= '9' ? strtol(digits, NULL, 10) : -1;
}

long postmortem_rank(const struct replay_process *process)
{
    FOR_EACH (variable, process->variables)
        if (!strncmp(*variable, "RANK=", strlen("RANK=")))
            return number_after(*variable, "RANK=");
    /* With pipeline or data parallelism too, the tensor-parallel rank is not the rank. */
    bool is_plain = !strstr(process->name, "_PP") && !strstr(process->name, "_DP");
    return is_plain ? number_after(process->name, "_TP") : -1;
}

bool postmortem_next_place(const struct replay_process *process, uint32_t *stack,
                           struct place *place)
{
    const struct catalog *catalog = &process->ledger->catalog;
    while (*stack) {
        const struct stack *node = catalog_stack(catalog, *stack);
        const struct frame *frame = catalog_frame(catalog, node->frame);
        *stack = node->caller;
        if (!node->frame || frame->kind == VLMT_FRAME_PHASE)
            continue;
        *place = (struct place){.function = catalog_string(catalog, frame->function),
                                .class_name = catalog_string(catalog, frame->class_name),
                                .file = catalog_string(catalog, frame->file),
                                .line = frame->line,
                                .offset = frame->offset,
                                .is_python = frame->kind == VLMT_FRAME_PYTHON};
        return true;
    }
    return false;
}
