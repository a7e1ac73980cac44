/* A report or a comparison as text for a terminal. The first screen answers the question. */
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/output_format.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/stack.h"
#include "analyzer/render/terminal.h"
#include "analyzer/report/breakdown.h"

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
    breakdown rows = breakdown_of(report, gpu);
    FOR_EACH (row, rows) {
        print_bar(out, row);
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
    holder_list holders = breakdown_holders(report, gpu);
    if (holders.count)
        heading(out, format("Largest holders on GPU %u", gpu->gpu->ordinal));
    FOR_EACH (holder, holders) {
        paragraph(out, format("  %s  ", BYTES(holder->bytes)), 4, phrase_holder(gpu, holder));
        render_stack(out, holder->process, holder->stack, 6, HOLDER_FRAMES);
    }
}

static void print_growth(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    size_t count = 0;
    FOR_EACH (growth, gpu->stages.all) {
        if (growth->peak_bytes < LEAST_ROW_BYTES)
            continue;
        if (!count++)
            fprintf(out, "\n%s%-24s%s %9s %11s %11s\n", ink(INK_BOLD),
                    format("Growth on GPU %u", gpu->gpu->ordinal), ink(INK_PLAIN), "from",
                    "still held", "peak in use");
        fprintf(out, "  %-22s %9s %11s %11s\n", stage_names[growth->stage],
                phrase_since_start(report, growth->start_us),
                growth->held_bytes < LEAST_ROW_BYTES ? "-" : BYTES(growth->held_bytes),
                BYTES(growth->peak_bytes));
    }
}

static void print_marks(FILE *out, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    if (summary->marks.count)
        fprintf(out, "\n%s%-24s%s %9s %11s\n", ink(INK_BOLD), "Marks", ink(INK_PLAIN), "at",
                "in use");
    FOR_EACH (mark, summary->marks)
        fprintf(out, "  %-22s %9s %11s\n", clip(mark->name, 52),
                phrase_since_start(report, mark->time_us), BYTES(mark->used_bytes));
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

static void print_setup(FILE *out, const struct postmortem *report)
{
    const struct launch_config *setup = &report->setup;
    const struct model *model = &report->model;
    if (setup->engine)
        heading(out, format("Engine: %s", postmortem_engine(report)));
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

static void render(const struct postmortem *report, FILE *out)
{
    text_list verdict = phrase_verdict(report);
    enum ink first = summary_ended_badly(report->summary) ? INK_ALARM : INK_BOLD;
    FOR_EACH (line, verdict)
        paragraph_in(line == verdict.items ? first : INK_PLAIN, out, "", 0, *line);
    print_findings(out, report);
    if (report->focus)
        print_gpu(out, report, report->focus);
    print_fixes(out, report);

    const struct failure *failure = postmortem_told_failure(report);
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
    print_setup(out, report);
    print_launch(out, report);
    print_hosts(out, &report->hosts);

    if (report->notes.count)
        heading(out, "Notes");
    FOR_EACH (note, report->notes)
        paragraph(out, "  - ", 4, *note);
}

static void print_change(FILE *out, const char *title, const struct size_change *change,
                         bool is_lead)
{
    const char *difference = phrase_change(change);
    fprintf(out, "  %-22s %10s %10s", title, BYTES(change->bytes[SIDE_A]),
            BYTES(change->bytes[SIDE_B]));
    fprintf(out, "%*s%s\n", *difference ? 12 : 0, difference, is_lead ? "  <-" : "");
}

static void print_side(FILE *out, const char *lead, const struct postmortem *report)
{
    paragraph(out, lead, 3, phrase_side(report));
    if (*report->setup.command)
        paragraph(out, "   $ ", 7, report->setup.command);
}

static void render_comparison(const struct comparison *comparison, FILE *out)
{
    paragraph_in(INK_BOLD, out, "", 0, comparison->summary);
    FOR_EACH (evidence, comparison->evidence)
        paragraph(out, "  ", 4, *evidence);
    fprintf(out, "\n%-24s %10s %10s %11s\n", "Over all GPUs", "A", "B", "B less A");
    FOR_EACH (term, comparison->terms)
        if (size_change_has_row(term))
            print_change(out, term->title, term, comparison->lead == term->name);

    fputs(comparison->settings.count ? "\nSettings that differ\n" : "", out);
    FOR_EACH (change, comparison->settings)
        paragraph(out, "  ", 6,
                  format("%s: %s -> %s", change->name, setting_change_text(change->sides[SIDE_A]),
                         setting_change_text(change->sides[SIDE_B])));

    for (size_t i = 0; i < comparison->holders.count && i < comparison->sides[SIDE_A]->holder_limit;
         i++) {
        const struct size_change *holder = &comparison->holders.items[i];
        if (!size_change_is_notable(holder))
            break;
        fprintf(out, "%s  %s\n", i ? "" : "\nHolders that differ most\n",
                clip_middle(holder->title, WIDTH - 2));
        print_change(out, format("  %s", holder->name), holder, false);
    }
    fputc('\n', out);
    print_side(out, "A: ", comparison->sides[SIDE_A]);
    print_side(out, "B: ", comparison->sides[SIDE_B]);
}

static void render_answer(const struct fit_answer *answer, FILE *out)
{
    FOR_EACH (sentence, answer->sentences)
        paragraph(out, "", 0, *sentence);
}

const struct output_format text_format = {"text", .is_private = true, .render = render,
                                          .render_answer = render_answer,
                                          .render_comparison = render_comparison};
