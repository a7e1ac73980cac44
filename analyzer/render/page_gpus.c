/* The pictures of the page: each GPU's points, holders and segments, and the stacks they name. */
#include "analyzer/render/page_gpus.h"

#include <stdio.h>

#include "analyzer/render/page_text.h"
#include "analyzer/render/phrases.h"
#include "analyzer/report/breakdown.h"

enum {
    MAX_DEPTH = 48,
    PIECES_A_SEGMENT = 100,
};

struct page {
    const struct postmortem *report;
    size_t detail;
    const struct timeline *timeline;
    json_t *names, *nodes; /* [name, where, is a helper], and [parent or -1, name] */
    json_t *known;         /* the place in those of each key */
};

static double time_ms(const struct page *page, uint64_t time_us)
{
    return (double)less_by(time_us, page->report->summary->launch->start_us) / 1000;
}

/* Returns the item's place in `list`, or -1 if it is new and there is no room. */
static json_int_t intern(struct page *page, json_t *list, size_t limit, const char *key,
                         json_t *item)
{
    json_t *known = json_object_get(page->known, key);
    json_int_t place = known                           ? json_integer_value(known)
                       : json_array_size(list) < limit ? (json_int_t)json_array_size(list)
                                                       : -1;
    if (!known && place >= 0) {
        json_array_append(list, item);
        json_object_set_new(page->known, key, json_integer(place));
    }
    json_decref(item);
    return place;
}

/* Returns -1 for a stack that is empty or has found no room. */
static json_int_t node_of(struct page *page, const struct replay_process *process, uint32_t stack)
{
    char key[48];
    snprintf(key, sizeof key, "stack %zu %u", process->index, stack);
    json_t *known = json_object_get(page->known, key);
    if (known)
        return json_integer_value(known);

    const void *mark = keep_mark();
    frame_list frames = stack_telling_frames(process, stack);
    json_int_t node = -1;
    for (size_t i = smaller(frames.count, MAX_DEPTH); i--;) {
        const char *name = clip(frame_name(&frames.items[i]), 160);
        const char *where = clip_middle(frame_where(&frames.items[i]), 80);
        json_int_t text =
            intern(page, page->names, 8 * page->detail, format("name %s\n%s", name, where),
                   json_pack("[ssb]", name, where, frame_is_helper(&frames.items[i])));
        node = text < 0
                   ? -1
                   : intern(page, page->nodes, 48 * page->detail,
                            format("node %lld %lld", node, text), json_pack("[II]", node, text));
        if (node < 0)
            break;
    }
    keep_no_more(mark);
    json_object_set_new(page->known, key, json_integer(node));
    return node;
}

static void add_holder(struct page *page, json_t *array, struct sampled_holder holder)
{
    json_array_append_new(array, json_pack("[IiII]", node_of(page, holder.process, holder.stack),
                                           holder.phase, (json_int_t)holder.bytes,
                                           (json_int_t)holder.count));
}

/* The holders at some of a track's points, by each point's place. */
static json_t *samples_json(struct page *page, const struct track *track)
{
    json_t *samples = json_object();
    point_list points =
        track_sampled_points(track, 2 + page->detail / (page->report->summary->gpus.count + 1));
    FOR_EACH (point, points) {
        json_t *holders = json_array();
        FOR_EACH (holder, *(*point)->holders)
            add_holder(page, holders, *holder);
        json_object_set_new(samples, format("%td", *point - track->points.items), holders);
    }
    return samples;
}

/* [time, stage, free bytes, then the bytes of each of the GPU's layers] */
static json_t *point_json(const struct point *point, double time_us, json_t *layers,
                          uint64_t total_bytes)
{
    json_t *row =
        json_pack("[fiI]", time_us / 1000, point->gauge.stage,
                  (json_int_t)gauge_free_bytes(&point->gauge, &point->usage, total_bytes));
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_int_t series = json_integer_value(json_array_get(layers, i));
        uint64_t bytes = series == SERIES_UNTRACKED ? point->gauge.beyond_bytes
                         : series == SERIES_CACHED  ? point->usage.cached_bytes
                                                    : point->usage.phase_bytes[series];
        json_array_append_new(row, json_integer((json_int_t)bytes));
    }
    return row;
}

static json_t *layers_of(const struct track *track)
{
    json_t *layers = json_pack("[i]", SERIES_UNTRACKED);
    for (int i = 0; i < PHASE_COUNT; i++)
        if (track_has_phase(track, stacking_order[i]))
            json_array_append_new(layers, json_integer(stacking_order[i]));
    json_array_append_new(layers, json_integer(SERIES_CACHED));
    return layers;
}

/* A step is drawn no earlier than the points that came before it. */
static double step_time_ms(const struct page *page, const struct track *track,
                           const double *times_us, uint64_t step, uint64_t time_us)
{
    double ms = time_ms(page, time_us);
    for (size_t i = 0; i < track->points.count && track->points.items[i].step <= step; i++)
        ms = times_us[i] / 1000 > ms ? times_us[i] / 1000 : ms;
    return ms;
}

/* "start" is that of the work that it interrupted, or its own time if that is unknown. */
static json_t *failure_json(const struct page *page, const struct failure *failure, double ms)
{
    const struct postmortem *report = page->report;
    uint64_t start_us = failure == report->failure ? report->work_start_us : 0;
    return json_pack("{s:f, s:f, s:f, s:b, s:b}", "time", ms, "start",
                     start_us ? time_ms(page, start_us) : ms, "bytes", (double)failure->bytes,
                     "isOnHost", memory_is_on_host(failure->memory), "isShown",
                     failure == report->shown_failure);
}

static json_t *shown_json(struct page *page, const struct gpu_snapshot *gpu, double ms,
                          size_t holder_limit)
{
    json_t *array = json_array(), *holders = json_array();
    breakdown rows = breakdown_of(page->report, gpu);
    FOR_EACH (row, rows)
        json_array_append_new(array, json_pack("{s:i, s:s, s:I, s:b}", "series", row->series,
                                               "title", row->title, "bytes", (json_int_t)row->bytes,
                                               "hasFailed", row->has_failed));
    FOR_EACH (holder, gpu->holders)
        if (json_array_size(holders) < holder_limit)
            add_holder(page, holders,
                       (struct sampled_holder){holder->process, holder->stack, holder->label.phase,
                                               holder->bytes, holder->count});
    return json_pack("{s:f, s:s, s:o, s:o}", "time", ms, "title", phrase_moment(page->report, gpu),
                     "rows", array, "holders", holders);
}

static json_t *gpu_json(struct page *page, const struct gpu_snapshot *gpu)
{
    const struct postmortem *report = page->report;
    const struct track *track = &page->timeline->tracks.items[gpu->gpu->index];
    json_t *layers = layers_of(track), *points = json_array(), *gaps = json_array();
    size_t holder_limit =
        8 + 2 * page->detail / (gpu == report->focus ? 1 : report->summary->gpus.count);
    uint64_t total_bytes = gpu->is_total_known ? gpu->total_bytes : 0;
    const double *times_us = track_spread_times_us(track, report->summary->launch->start_us);
    json_t *shown = shown_json(
        page, gpu, step_time_ms(page, track, times_us, gpu->step, gpu->time_us), holder_limit);
    for (size_t i = 0; i < track->points.count; i++)
        json_array_append_new(
            points, point_json(&track->points.items[i], times_us[i], layers, total_bytes));
    json_t *held = samples_json(page, track);
    FOR_EACH (gap, report->summary->gaps)
        FOR_EACH (user, gpu->gpu->users)
            if (user->process == gap->process && json_array_size(gaps) < 128)
                json_array_append_new(gaps, json_pack("[ff]", time_ms(page, gap->start_us),
                                                      time_ms(page, gap->end_us)));
    const struct failure *failure = postmortem_told_failure(report);
    bool has_failed = failure && failure->gpu == gpu->gpu;
    const struct replay_process *first = gpu->gpu->users.items[0].process;
    return json_pack(
        "{s:o, s:o, s:o, s:I, s:b, s:o, s:o, s:o, s:o, s:o, s:o?}", "name",
        page_text(phrase_gpu_name(report->summary->replay, gpu->gpu), 0), "title",
        page_text(phrase_gpu(report, gpu), 0), "process", page_text(process_title(first), 0),
        "total", (json_int_t)total_bytes, "isFocus", gpu == report->focus, "layers", layers,
        "points", points, "holders", held, "gaps", gaps, "shown", shown, "failure",
        has_failed
            ? failure_json(page, failure,
                           step_time_ms(page, track, times_us, failure->step, failure->time_us))
            : NULL);
}

/* Each piece is [offset, span, phase, node, bytes, count]. */
static json_t *segment_json(struct page *page, const struct slack_segment *slack)
{
    json_t *array = json_array();
    piece_list pieces = address_map_pieces(slack->map, slack->segment, PIECES_A_SEGMENT);
    FOR_EACH (piece, pieces)
        json_array_append_new(array,
                              json_pack("[IIiIII]", (json_int_t)piece->offset,
                                        (json_int_t)piece->span_bytes, piece->first.label.phase,
                                        node_of(page, slack->process, piece->first.stack),
                                        (json_int_t)piece->bytes, (json_int_t)piece->count));
    return json_pack("{s:I, s:I, s:o}", "bytes", (json_int_t)slack->segment->bytes, "unused",
                     (json_int_t)slack->unused_bytes, "pieces", array);
}

static json_t *segments_json(struct page *page)
{
    const struct slack_segments *segments = &page->report->extras.slack_segments;
    json_t *largest = json_array();
    for (size_t i = 0; i < segments->all.count && i < 4 + page->detail / 32; i++)
        json_array_append_new(largest, segment_json(page, &segments->all.items[i]));
    return json_pack("{s:I, s:I, s:o}", "count", (json_int_t)segments->all.count, "cached",
                     (json_int_t)page->report->failure_gpu->usage.cached_bytes, "largest", largest);
}

size_t page_timeline_slots(size_t detail, size_t gpu_count)
{
    return 8 + detail * smaller(gpu_count, 4) / gpu_count;
}

void page_add_gpus(json_t *root, const struct postmortem *report, size_t detail)
{
    const struct launch_summary *summary = report->summary;
    const struct timeline *timeline = timeline_coarsen(
        &report->extras.timeline, page_timeline_slots(detail, larger(summary->gpus.count, 1)));
    struct page page = {report, detail, timeline, json_array(), json_array(), json_object()};

    /* The focus is first to take room for its stacks. */
    json_t *gpus = json_array(), *marks = json_array();
    json_t *focus = report->focus ? gpu_json(&page, report->focus) : NULL;
    if (report->shows_slack_segments)
        json_object_set_new(root, "segments", segments_json(&page));
    for (size_t i = 0; i < summary->gpus.count; i++) {
        if (report->gpus[i] == report->focus)
            json_array_append_new(gpus, focus);
        else if (i < 8 + detail / 4)
            json_array_append_new(gpus, gpu_json(&page, report->gpus[i]));
    }
    FOR_EACH (mark, summary->marks)
        json_array_append_new(
            marks, json_pack("[fo]", time_ms(&page, mark->time_us), page_text(mark->name, 0)));
    json_object_update_new(root, json_pack("{s:f, s:I, s:o, s:o, s:o, s:o}", "end",
                                           time_ms(&page, timeline->end_us), "gpuCount",
                                           (json_int_t)summary->gpus.count, "gpus", gpus, "marks",
                                           marks, "names", page.names, "nodes", page.nodes));
    json_decref(page.known);
}
