/* Memory over time, as text. A column shows the most that its stretch of time held. */
#include "analyzer/render/chart.h"

#include <string.h>

#include "analyzer/render/phrases.h"
#include "analyzer/render/terminal.h"

enum {
    COLUMNS = 64,
    LINES = 6,
    MARGIN = 12,
};

/* A cell is filled once the memory reaches its middle. The lowest takes any, so that none hides. */
static void print_cell(FILE *out, const struct column *column, uint64_t level_bytes)
{
    uint64_t bytes = 0;
    for (int i = 0; column->fullest && i < PHASE_COUNT; i++) {
        bytes += column->fullest->usage.phase_bytes[stacking_order[i]];
        if (bytes > level_bytes) {
            fprintf(out, "%s#", ink_of(stacking_order[i]));
            return;
        }
    }
    fputs(column->held_bytes > level_bytes ? format("%s:", ink_of(SERIES_CACHED)) : " ", out);
}

static void print_axis(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    const struct timeline *timeline = &report->summary->timeline;
    char axis[COLUMNS + 1] = "";
    memset(axis, '-', COLUMNS);
    size_t at = timeline_column_of(timeline, gpu->time_us, COLUMNS);
    axis[at] = '^';
    const char *end = phrase_since_start(report, timeline->end_us);
    const char *key = format("# in use  : cached  ^ %s", moment_names[report->moment]);
    fprintf(out, "%*s+%s\n%*s0%*s%*s\n", MARGIN, "0 ", axis, MARGIN + 1, "", 46, key, COLUMNS - 47,
            end);
}

void render_chart(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    const struct column *columns =
        timeline_columns(&report->summary->timeline, gpu->gpu->index, COLUMNS);
    uint64_t top_bytes =
        larger(gpu->total_bytes, report->summary->gpus.items[gpu->gpu->index].peak.held_bytes);
    for (int line = LINES - 1; line >= 0; line--) {
        uint64_t level_bytes = line ? top_bytes / (2 * LINES) * (2 * (unsigned)line + 1) : 0;
        size_t count = COLUMNS;
        while (count && columns[count - 1].held_bytes <= level_bytes)
            count--;
        fprintf(out, "%*s |", MARGIN - 1, line == LINES - 1 ? BYTES(top_bytes) : "");
        for (size_t i = 0; i < count; i++)
            print_cell(out, &columns[i], level_bytes);
        fprintf(out, "%s\n", ink(INK_PLAIN));
    }
    print_axis(out, report, gpu);
}
