/* The JSON trace events that Perfetto opens: a process for each GPU, with a counter for each phase,
 * the stages as slices, and the failure. Times are microseconds from the first use of CUDA. */
#include <jansson.h>

#include "analyzer/base/times.h"
#include "analyzer/render/output_format.h"
#include "analyzer/render/phrases.h"

enum {
    SLOTS = 40000, /* over all GPUs */
    MIN_SLOTS = 500,
};

struct sink {
    FILE *out;
    uint64_t start_us;
    size_t pid, count;
};

static void emit(struct sink *sink, const char *kind, const char *name, uint64_t time_us,
                 json_t *arguments)
{
    json_t *event =
        need(json_pack("{s:s, s:s, s:I, s:I, s:I, s:o*}", "ph", kind, "name", name, "ts",
                       (json_int_t)less_by(time_us, sink->start_us), "pid", (json_int_t)sink->pid,
                       "tid", (json_int_t)sink->pid, "args", arguments));
    if (*kind == 'i')
        json_object_set_new(event, "s", json_string("p"));
    fputs(sink->count++ ? ",\n" : "", sink->out);
    json_dumpf(event, sink->out, JSON_COMPACT);
    json_decref(event);
}

static void count(struct sink *sink, const char *name, uint64_t time_us, uint64_t bytes,
                  uint64_t earlier_bytes)
{
    if (bytes != earlier_bytes)
        emit(sink, "C", name, time_us, json_pack("{s:I}", "bytes", (json_int_t)bytes));
}

static void emit_point(struct sink *sink, const struct point *point, const struct point *earlier)
{
    const struct usage *now = &point->usage, *before = &earlier->usage;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        count(sink, phase_names[phase], point->time_us, now->phase_bytes[phase],
              before->phase_bytes[phase]);
    count(sink, "cached", point->time_us, now->cached_bytes, before->cached_bytes);
    count(sink, "all held", point->time_us, now->held_bytes, before->held_bytes);
    count(sink, "context and others", point->time_us, point->gauge.beyond_bytes,
          earlier->gauge.beyond_bytes);
    if (point->gauge.stage != earlier->gauge.stage && earlier->gauge.stage)
        emit(sink, "E", stage_names[earlier->gauge.stage], point->time_us, NULL);
    if (point->gauge.stage != earlier->gauge.stage && point->gauge.stage)
        emit(sink, "B", stage_names[point->gauge.stage], point->time_us, NULL);
}

static void emit_gpu(struct sink *sink, const struct postmortem *report,
                     const struct gpu_snapshot *gpu, const struct timeline *timeline)
{
    emit(sink, "M", "process_name", 0, json_pack("{s:s}", "name", phrase_gpu(report, gpu)));
    emit(sink, "M", "thread_name", 0, json_pack("{s:s}", "name", "stage"));
    count(sink, "capacity", 0, gpu->is_total_known ? gpu->total_bytes : 0, 0);
    const struct point *earlier = &(struct point){0};
    FOR_EACH (point, timeline->tracks.items[gpu->gpu->index].points) {
        emit_point(sink, point, earlier);
        earlier = point;
    }
    if (earlier->gauge.stage)
        emit(sink, "E", stage_names[earlier->gauge.stage], timeline->end_us, NULL);

    const struct failure *failure = report->failure;
    if (failure && failure->gpu == gpu->gpu)
        emit(sink, "i", "out of memory", failure->time_us,
             json_pack("{s:f, s:s, s:s, s:s?}", "requested_bytes", (double)failure->bytes, "phase",
                       phase_names[failure->label.phase], "where",
                       stack_inner_title(failure->process, failure->stack), "cause",
                       report->findings.count ? report->findings.items[0].summary : NULL));
}

static void render(const struct postmortem *report, FILE *out)
{
    const struct launch_summary *summary = report->summary;
    struct sink sink = {out, summary->launch->start_us, 0, 0};
    fputs("{\"traceEvents\":[\n", out);
    for (size_t i = 0; i < summary->gpus.count; i++) {
        sink.pid = i + 1;
        emit_gpu(&sink, report, report->gpus[i], &report->extras.timeline);
    }
    sink.pid = summary->gpus.count + 1;
    if (summary->marks.count)
        emit(&sink, "M", "process_name", 0, json_pack("{s:s}", "name", "Marks"));
    FOR_EACH (mark, summary->marks)
        emit(&sink, "i", mark->name, mark->time_us, NULL);
    fputs("\n]}\n", out);
}

static size_t slots(size_t gpu_count)
{
    return larger(SLOTS / gpu_count, MIN_SLOTS);
}

const struct output_format perfetto_format = {"perfetto", .is_export = true, .render = render,
                                              .extras.timeline_slots = slots};
