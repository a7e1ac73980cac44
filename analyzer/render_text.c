/* The report as text for a terminal. The first screen answers the question. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/paragraph.h"
#include "analyzer/render.h"
#include "analyzer/times.h"

enum {
    BAR_WIDTH = 28,
    FAILURE_FRAMES = 8,
    HOLDER_FRAMES = 4
};

static const char *since_start(const struct postmortem *report, uint64_t time_us)
{
    uint64_t start_us = report->survey->launch->start_us;
    return time_span(time_us > start_us ? time_us - start_us : 0);
}

static const char *gpu_title(const struct postmortem *report, const struct gpu_snapshot *snapshot)
{
    const struct replay_gpu *gpu = snapshot->gpu;
    bool has_hosts = false, has_namesake = false;
    FOR_EACH (other, report->survey->replay->gpus) {
        has_hosts |= strcmp((*other)->host, gpu->host) != 0;
        has_namesake |= *other != gpu && (*other)->ordinal == gpu->ordinal &&
                        !strcmp((*other)->host, gpu->host);
    }
    return format("GPU %u%s (%s%s%s%s)", gpu->ordinal, has_hosts ? format(" of %s", gpu->host) : "",
                  gpu->name, *gpu->name ? ", " : "",
                  snapshot->is_total_known ? BYTES(snapshot->total_bytes) : "size unknown",
                  has_namesake && *gpu->uuid ? format(", %.12s", gpu->uuid) : "");
}

static void print_failure(FILE *out, const struct postmortem *report)
{
    const struct failure *failure = report->failure;
    const struct gpu_snapshot *gpu = report->failure_gpu;
    bool is_on_host = memory_is_on_host(failure->memory);
    const char *stage = stage_titles[failure->label.stage];
    paragraph(
        out, "", 0,
        format("Out of %s%s%s, at %s (%s in).",
               is_on_host ? "pinned host memory" : format("memory on %s", gpu_title(report, gpu)),
               *stage ? " " : "", stage, time_readable(failure->time_us),
               since_start(report, failure->time_us)));

    char phrase[32];
    const char *call = catalog_string(&failure->process->ledger->catalog, failure->call);
    const char *request = failure->bytes ? format("asked %s for %s%s", call,
                                                  BYTES_BESIDE(failure->bytes, gpu->free_bytes),
                                                  phase_phrase(failure->label.phase, phrase))
                                         : format("failed in %s", call);
    bool tells_free = gpu->is_free_measured && !is_on_host;
    paragraph(out, "", 0,
              format("%s %s%s.", process_title(failure->process), request,
                     tells_free
                         ? format("; %s was free", BYTES_BESIDE(gpu->free_bytes, failure->bytes))
                         : ""));
}

static void print_ending(FILE *out, const struct postmortem *report)
{
    const struct survey *survey = report->survey;
    const char *after = since_start(report, survey->end_us), *ending;
    if (report->outcome == OUTCOME_REFUSED)
        ending = format("The engine gave up over memory while starting, after %s.", after);
    else if (survey->outcome == OUTCOME_RUNNING)
        ending = format("Still running, %s in.", after);
    else if (survey->signal)
        ending = format("Killed by signal %d (%s) after %s.", survey->signal,
                        strsignal(survey->signal), after);
    else if (survey->outcome == OUTCOME_KILLED)
        ending = format("A process was killed, or crashed, after %s.", after);
    else if (survey->outcome == OUTCOME_FAILED)
        ending = format("Exited with status %d after %s.", survey->exit_status, after);
    else
        ending = format("Exited normally after %s.", after);

    const char *verdict = survey->failures.recovered.step ? ""
                          : survey->is_complete           ? " No request for GPU memory failed."
                                                : " No failed request is in what could be read.";
    paragraph(out, "", 0, format("%s%s", ending, verdict));
}

static void print_findings(FILE *out, const struct postmortem *report)
{
    FOR_EACH (finding, report->findings) {
        bool is_cause = report->has_cause && finding == report->findings.items;
        fputc('\n', out);
        paragraph(out,
                  is_cause            ? "Cause: "
                  : report->has_cause ? "Also: "
                                      : "Note: ",
                  2, format("%s [%s]", finding->summary, finding->id));
        FOR_EACH (evidence, finding->evidence)
            paragraph(out, "  ", 4, *evidence);
    }
}

static void print_fixes(FILE *out, const struct postmortem *report)
{
    int number = 0;
    FOR_EACH (finding, report->findings) {
        FOR_EACH (fix, finding->fixes) {
            fputs(number++ ? "" : "\nTry\n", out);
            paragraph(out, format("  %d. ", number), 5, fix->text);
        }
    }
    FOR_EACH (finding, report->findings)
        FOR_EACH (futile, finding->futile)
            paragraph(out, "  Will not help: ", 5, *futile);
}

struct row {
    const char *title;
    uint64_t bytes;
    bool has_failed;
};

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->title, b->title);
}

static void print_row(FILE *out, struct row row, const struct gpu_snapshot *gpu)
{
    unsigned percent = gpu->is_total_known ? percent_of_gpu(row.bytes, gpu) : 0;
    int length = percent >= 100 ? BAR_WIDTH : (int)(percent * BAR_WIDTH + 50) / 100;
    fprintf(out, "  %-19s %9s %4s", row.title, BYTES(row.bytes),
            !gpu->is_total_known    ? ""
            : row.bytes && !percent ? "<1%"
                                    : format("%u%%", percent));
    if (length)
        fprintf(out, "  %.*s", length, "########################################");
    fputs(row.has_failed ? "  <- failed here\n" : "\n", out);
}

static void print_gpu(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    static const char *const moments[] = {[AT_FAILURE] = "at the failure, ",
                                          [AT_PEAK] = "at its peak, ",
                                          [AT_END] = "at the end, ",
                                          [AT_TIME] = ""};
    fputc('\n', out);
    paragraph(out, "", 2,
              format("%s %s%s in", gpu_title(report, gpu), moments[report->moment],
                     since_start(report, gpu->time_us)));

    const struct failure *failure = gpu == report->focus ? report->shown_failure : NULL;
    struct row rows[PHASE_COUNT];
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        rows[phase] = (struct row){phase_titles[phase], gpu->usage.phase_bytes[phase],
                                   failure && failure->label.phase == phase &&
                                       !memory_is_on_host(failure->memory)};
    qsort(rows, PHASE_COUNT, sizeof *rows, largest_first);
    for (int i = 0; i < PHASE_COUNT; i++)
        if (rows[i].bytes || rows[i].has_failed)
            print_row(out, rows[i], gpu);

    const struct row rest[] = {
        {"Cached, unused", gpu->usage.cached_bytes, false},
        {gpu->others_view == OTHERS_KNOWN ? "Context and kernels" : "Context and others",
         gpu->untracked_bytes, false},
        {"Other processes", gpu->others_bytes, false},
        {"Not on the GPU", gpu->oversubscribed_bytes, false}};
    for (size_t i = 0; i < COUNT(rest); i++)
        if (rest[i].bytes)
            print_row(out, rest[i], gpu);
    if (gpu->is_total_known)
        print_row(out,
                  (struct row){gpu->is_free_measured ? "Free" : "Free or others'", gpu->free_bytes,
                               false},
                  gpu);
    for (size_t i = 0; i < gpu->others.count && i < report->holder_limit; i++) {
        const struct neighbour *other = &gpu->others.items[i];
        paragraph(out, "  Also here: ", 6,
                  format("%s (pid %u)%s", *other->name ? other->name : "a process", other->pid,
                         other->bytes ? format(", %s", BYTES(other->bytes)) : ""));
    }
}

static void print_holders(FILE *out, const struct postmortem *report,
                          const struct gpu_snapshot *gpu)
{
    for (size_t i = 0; i < gpu->holders.count && i < report->holder_limit; i++) {
        const struct holder *holder = &gpu->holders.items[i];
        if (!i)
            fprintf(out, "\nLargest holders on GPU %u\n", gpu->gpu->ordinal);
        fprintf(out, "  %s  %s, %llu allocation%s%s\n", BYTES(holder->bytes),
                phase_titles[holder->label.phase], (unsigned long long)holder->count,
                holder->count == 1 ? "" : "s",
                gpu->process_count > 1 ? format(", %s", process_title(holder->process)) : "");
        render_stack(out, holder->process, holder->stack, 6, HOLDER_FRAMES);
    }
}

static void print_growth(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    if (gpu->history.stages.count)
        fprintf(out, "\n%-24s %9s %11s %11s\n", format("Growth on GPU %u", gpu->gpu->ordinal),
                "from", "still held", "peak in use");
    FOR_EACH (growth, gpu->history.stages)
        fprintf(out, "  %-22s %9s %11s %11s\n", stage_names[growth->stage],
                since_start(report, growth->start_us), BYTES(growth->held_bytes),
                BYTES(growth->peak_bytes));
}

static void print_marks(FILE *out, const struct postmortem *report)
{
    const struct survey *survey = report->survey;
    if (survey->mark_count)
        fprintf(out, "\n%-24s %9s %11s\n", "Marks", "at", "in use");
    for (size_t i = 0; i < survey->mark_count; i++)
        fprintf(out, "  %-22s %9s %11s\n", survey->marks[i].name,
                since_start(report, survey->marks[i].time_us), BYTES(survey->marks[i].used_bytes));
}

static void print_launch(FILE *out, const struct postmortem *report)
{
    const struct survey *survey = report->survey;
    fprintf(out, "\nLaunch %s, first CUDA use at %s\n", survey->launch->id,
            time_readable(survey->launch->start_us));
    if (*report->setup.command)
        paragraph(out, "  $ ", 6, report->setup.command);
    FOR_EACH (process, survey->replay->processes) {
        const struct trace *trace = process->trace;
        enum outcome outcome = survey_process_outcome(survey, trace);
        paragraph(out, "  ", 6,
                  format("%s: peak %s; %s", process_title(process),
                         BYTES(process->ledger->counts.peak_bytes),
                         outcome == OUTCOME_RUNNING  ? "running"
                         : outcome == OUTCOME_KILLED ? "killed or crashed"
                         : trace->has_execed
                             ? "became another program"
                             : format("exit status %d", trace->header.exit_status)));
    }
}

static void print_setup(FILE *out, const struct setup *setup, const struct model *model)
{
    if (setup->engine)
        fprintf(out, "\nEngine: %s%s%s\n", setup->engine->name, *setup->version ? " " : "",
                setup->version);
    else if (setup->settings.count)
        fputs("\nSettings\n", out);
    FOR_EACH (setting, setup->settings)
        paragraph(out, "  ", 6,
                  format("%s%s%s (%s %s)", setting->name, *setting->value ? " " : "",
                         setting->value, source_names[setting->source], setting->where));
    if (model->weight_bytes)
        paragraph(out, setup->engine || setup->settings.count ? "" : "\n", 2,
                  format("Model: %s, %s%s", model->path, model->is_estimate ? "about " : "",
                         BYTES(model->weight_bytes)));
}

static void print_machines(FILE *out, const struct machines *machines)
{
    FOR_EACH (host, machines->hosts) {
        const struct host_memory *memory = &host->memory;
        const char *group = memory->limit_bytes
                                ? format("; its control group used %s of %s",
                                         BYTES(memory->group_bytes), BYTES(memory->limit_bytes))
                                : "";
        fputc('\n', out);
        paragraph(out, "", 2,
                  format("Host %s%s", host->name,
                         memory->total_bytes
                             ? format(": %s of %s available%s", BYTES(memory->available_bytes),
                                      BYTES(memory->total_bytes), group)
                             : ""));
        FOR_EACH (unused, machines->unused_gpus)
            if (!strcmp(unused->host, host->name))
                paragraph(out, "  ", 6,
                          format("GPU %u (%s, %s) was visible but unused%s", unused->ordinal,
                                 unused->gpu.name, BYTES(unused->gpu.total_bytes),
                                 unused->gpu.is_free_known
                                     ? format("; %s free", BYTES(unused->gpu.free_bytes))
                                     : ""));
    }
}

void render_text(const struct postmortem *report, FILE *out)
{
    (report->failure ? print_failure : print_ending)(out, report);
    if (!report->survey->is_complete)
        fputs("The trace is incomplete, so figures may be wrong; see the notes below.\n", out);
    print_findings(out, report);
    if (report->focus)
        print_gpu(out, report, report->focus);
    print_fixes(out, report);

    const struct failure *failure = report->failure ? report->failure : report->shown_failure;
    if (failure) {
        fputs("\nWhere\n", out);
        render_stack(out, failure->process, failure->stack, 2, FAILURE_FRAMES);
    }
    if (report->focus) {
        print_holders(out, report, report->focus);
        print_growth(out, report, report->focus);
    }
    print_marks(out, report);
    for (size_t i = 0; i < report->survey->gpus.count; i++)
        if (report->gpus[i] != report->focus)
            print_gpu(out, report, report->gpus[i]);
    print_setup(out, &report->setup, &report->model);
    print_launch(out, report);
    print_machines(out, &report->machines);

    fputs(report->notes.count ? "\nNotes\n" : "", out);
    FOR_EACH (note, report->notes)
        paragraph(out, "  - ", 4, *note);
}
