/* A running launch, on one screen. */
#include "analyzer/render/live_frame.h"

#include "analyzer/base/times.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/terminal.h"

enum {
    GROWERS = 3,
    LINES_A_GPU = 16,
};

static const char *outlook(const struct live_view *view, const struct live_row *row)
{
    const struct live_gpu *gpu = row->gpu;
    if (!view->running_count)
        return "";
    if (!gpu->bytes_a_minute)
        return view->window_us && !gpu->growers.count ? "; not growing" : "";
    return format("; +%s a minute%s", BYTES(gpu->bytes_a_minute),
                  row->time_left_us ? format(", full in %s", time_span(row->time_left_us)) : "");
}

static const char *headroom(const struct live_view *view, const struct live_row *row)
{
    return format("Headroom %s%s",
                  row->gpu->gpu->total_bytes ? BYTES(row->headroom_bytes) : "unknown",
                  outlook(view, row));
}

static void print_gpu(FILE *out, const struct live_view *view, const struct live_row *row)
{
    const struct live_gpu *gpu = row->gpu;
    const char *stage = stage_names[gpu->stage];
    fputc('\n', out);
    paragraph_in(INK_BOLD, out, "", 2,
                 format("%s, %s, %s%s", phrase_gpu_name(view->replay, gpu->gpu),
                        clip(gpu->gpu->name, 40),
                        gpu->gpu->total_bytes ? BYTES(gpu->gpu->total_bytes) : "size unknown",
                        gpu->stage ? format(": %s", stage) : ""));
    breakdown rows = breakdown_of_live(gpu);
    FOR_EACH (bar, rows) {
        print_bar(out, bar);
        fputc('\n', out);
    }
    paragraph_in(row->time_left_us && view->running_count ? INK_ALARM : INK_PLAIN, out, "  ", 4,
                 format("%s. Peak in use %s.", headroom(view, row), BYTES(gpu->peak_bytes)));
    if (gpu->failures)
        paragraph_in(INK_ALARM, out, "  ", 4,
                     format("Failed allocations so far: %llu", (unsigned long long)gpu->failures));
    size_t count = 0;
    FOR_EACH (grower, gpu->growers) {
        if (!view->running_count || count == GROWERS || grower->bytes < LEAST_ROW_BYTES)
            continue;
        if (!count++)
            fprintf(out, "  Growing over the last %s\n", time_span(view->window_us));
        fprintf(out, "  %10s/min %9s  %s\n", format("+%s", BYTES(grower->bytes_a_minute)),
                BYTES(grower->bytes),
                clip_middle(stack_inner_title(grower->process, grower->stack), WIDTH - 28));
    }
}

void render_live(const struct live_report *report, const char *launch_id, size_t lines, FILE *out)
{
    const struct live_view *view = &report->view;
    const char *state = view->running_count
                            ? format("%zu process%s %s, %s in", view->running_count,
                                     view->running_count == 1 ? "" : "es",
                                     view->is_live ? "running" : "running when it was packed",
                                     time_span(view->age_us))
                            : format("ended after %s", time_span(view->age_us));
    paragraph_in(INK_BOLD, out, "", 2, format("Launch %s: %s", launch_id, state));
    const char *command = view->replay->processes.items[0].command;
    fprintf(out, "%s$ %s%s\n", ink(INK_FAINT), clip_middle(command, WIDTH - 2), ink(INK_PLAIN));

    if (report->headroom.largest.kind)
        paragraph(out, "", 2,
                  format("%s to spare%s.", BYTES(report->headroom.bytes),
                         headroom_enough_for(&report->headroom)));
    if (headroom_warning(&report->headroom))
        paragraph_in(INK_ALARM, out, "", 2, headroom_warning(&report->headroom));

    bool has_room = view->gpus.count <= larger(lines / LINES_A_GPU, 1);
    FOR_EACH (row, report->rows)
        if (has_room || row == report->tightest)
            print_gpu(out, view, row);
    fputs(has_room ? "" : "\n", out);
    FOR_EACH (row, report->rows)
        if (!has_room && row != report->tightest)
            fprintf(out, "%s\n",
                    clip(format("%s: %s", phrase_gpu_name(view->replay, row->gpu->gpu),
                                headroom(view, row)),
                         WIDTH));
}
