/* The report as text for a terminal. The first screen answers the question. */
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/render.h"
#include "analyzer/render/terminal.h"

static void heading(FILE *out, const char *text)
{
    fputc('\n', out);
    paragraph_in(INK_BOLD, out, "", 2, text);
}

static void print_findings(FILE *out, const struct postmortem *report)
{
    FOR_EACH (finding, report->findings) {
        fputc('\n', out);
        paragraph_in(finding == report->findings.items ? INK_BOLD : INK_PLAIN, out,
                     format("%s: ", phrase_finding_kind(report, finding)), 2,
                     format("%s [%s]", finding->summary, finding->id));
        FOR_EACH (evidence, finding->evidence)
            paragraph(out, "  ", 4, *evidence);
    }
}

static void print_fixes(FILE *out, const struct postmortem *report)
{
    int number = 0;
    FOR_EACH (finding, report->findings) {
        FOR_EACH (fix, finding->fixes) {
            if (!number++)
                heading(out, "Try");
            paragraph(out, format("  %d. ", number), 5, fix->text);
        }
    }
    FOR_EACH (finding, report->findings)
        FOR_EACH (futile, finding->futile)
            paragraph(out, "  Will not help: ", 5, *futile);
}

static void print_gpu(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    heading(out, format("%s %s", phrase_gpu(report, gpu), phrase_moment(report, gpu)));
    row_list rows = phrase_rows(report, gpu);
    FOR_EACH (row, rows) {
        print_bar(out, row->series, row->title, row->bytes, row->share, row->percent);
        if (row->has_failed)
            fprintf(out, "  %s<- failed here%s", ink(INK_ALARM), ink(INK_PLAIN));
        fputc('\n', out);
    }
    for (size_t i = 0; i < gpu->others.count && i < report->holder_limit; i++)
        paragraph(out, "  Also here: ", 6, phrase_neighbour(&gpu->others.items[i]));
}

static void print_holders(FILE *out, const struct postmortem *report,
                          const struct gpu_snapshot *gpu)
{
    for (size_t i = 0; i < gpu->holders.count && i < report->holder_limit; i++) {
        const struct holder *holder = &gpu->holders.items[i];
        if (!i)
            heading(out, format("Largest holders on GPU %u", gpu->gpu->ordinal));
        paragraph(out, format("  %s  ", BYTES(holder->bytes)), 4, phrase_holder(gpu, holder));
        render_stack(out, holder->process, holder->stack, 6, HOLDER_FRAMES);
    }
}

static void print_growth(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    if (gpu->stages.all.count)
        fprintf(out, "\n%s%-24s%s %9s %11s %11s\n", ink(INK_BOLD),
                format("Growth on GPU %u", gpu->gpu->ordinal), ink(INK_PLAIN), "from", "still held",
                "peak in use");
    FOR_EACH (growth, gpu->stages.all)
        fprintf(out, "  %-22s %9s %11s %11s\n", stage_names[growth->stage],
                phrase_since_start(report, growth->start_us), BYTES(growth->held_bytes),
                BYTES(growth->peak_bytes));
}

static void print_marks(FILE *out, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    if (summary->mark_count)
        fprintf(out, "\n%s%-24s%s %9s %11s\n", ink(INK_BOLD), "Marks", ink(INK_PLAIN), "at",
                "in use");
    for (size_t i = 0; i < summary->mark_count; i++)
        fprintf(out, "  %-22s %9s %11s\n", clip(summary->marks[i].name, 52),
                phrase_since_start(report, summary->marks[i].time_us),
                BYTES(summary->marks[i].used_bytes));
}

static void print_launch(FILE *out, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    heading(out, format("Launch %s, first CUDA use at %s", summary->launch->id,
                        time_readable(summary->launch->start_us)));
    if (*report->setup.command)
        paragraph(out, "  $ ", 6, report->setup.command);
    FOR_EACH (process, summary->replay->processes)
        paragraph(out, "  ", 6, phrase_process(summary, process));
}

static void print_setup(FILE *out, const struct launch_config *setup, const struct model *model)
{
    if (setup->engine)
        heading(out, format("Engine: %s%s%s", setup->engine->name, *setup->version ? " " : "",
                            setup->version));
    else if (setup->settings.count)
        heading(out, "Settings");
    FOR_EACH (setting, setup->settings)
        paragraph(out, "  ", 6, phrase_setting(setting));
    if (model->weight_bytes) {
        fputs(setup->engine || setup->settings.count ? "" : "\n", out);
        paragraph(out, "Model: ", 2, phrase_model(model));
    }
}

static void print_hosts(FILE *out, const struct hosts *hosts)
{
    FOR_EACH (host, hosts->all) {
        fputc('\n', out);
        paragraph(out, "Host ", 2, phrase_host(host));
        FOR_EACH (unused, hosts->unused_gpus)
            if (!strcmp(unused->host, host->name))
                paragraph(out, "  ", 6, phrase_unused_gpu(unused));
    }
}

void render_text(const struct postmortem *report, FILE *out)
{
    text_list verdict = phrase_verdict(report);
    enum ink first = summary_ended_badly(report->summary) ? INK_ALARM : INK_BOLD;
    FOR_EACH (line, verdict)
        paragraph_in(line == verdict.items ? first : INK_PLAIN, out, "", 0, *line);
    print_findings(out, report);
    if (report->focus)
        print_gpu(out, report, report->focus);
    print_fixes(out, report);

    const struct failure *failure = phrase_failure(report);
    if (failure) {
        heading(out, "Where");
        render_stack(out, failure->process, failure->stack, 2, FAILURE_FRAMES);
    }
    if (report->focus && report->summary->gpus.items[report->focus->gpu->index].peak.held_bytes) {
        heading(out, format("GPU %u over time", report->focus->gpu->ordinal));
        render_chart(out, report, report->focus);
    }
    if (report->focus) {
        print_holders(out, report, report->focus);
        print_growth(out, report, report->focus);
    }
    print_marks(out, report);
    for (size_t i = 0; i < report->summary->gpus.count; i++)
        if (report->gpus[i] != report->focus)
            print_gpu(out, report, report->gpus[i]);
    print_setup(out, &report->setup, &report->model);
    print_launch(out, report);
    print_hosts(out, &report->hosts);

    if (report->notes.count)
        heading(out, "Notes");
    FOR_EACH (note, report->notes)
        paragraph(out, "  - ", 4, *note);
}
