/* The pictures of the page: each GPU's points, holders and segments, and the stacks they name. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/measure/address_map.h"
#include "analyzer/measure/holder_samples.h"
#include "analyzer/render/page_data.h"
#include "analyzer/render/phrases.h"

enum {
    MAX_DEPTH = 48,
    PIECES_A_SEGMENT = 100,
};

struct page {
    const struct postmortem *report;
    size_t detail;
    json_t *names, *nodes; /* [name, where], and [parent or -1, name] */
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
                   json_pack("[ss]", name, where));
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

static json_t *holders_json(struct page *page, const struct holder *holders, size_t count)
{
    json_t *array = json_array();
    for (const struct holder *holder = holders; count--; holder++)
        json_array_append_new(array,
                              json_pack("[IiII]", node_of(page, holder->process, holder->stack),
                                        holder->label.phase, (json_int_t)holder->bytes,
                                        (json_int_t)holder->count));
    return array;
}

/* [time, stage, then the bytes of each of the GPU's layers] */
static json_t *point_json(const struct page *page, const struct point *point, json_t *layers)
{
    json_t *row = json_pack("[fi]", time_ms(page, point->time_us), point->stage);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_int_t series = json_integer_value(json_array_get(layers, i));
        uint64_t bytes = series == SERIES_UNTRACKED ? point->beyond_bytes
                         : series == SERIES_CACHED  ? point->usage.cached_bytes
                                                    : point->usage.phase_bytes[series];
        json_array_append_new(row, json_integer((json_int_t)bytes));
    }
    return row;
}

static json_t *layers_of(const struct track *track)
{
    json_t *layers = json_pack("[i]", SERIES_UNTRACKED);
    for (int i = 0; i < PHASE_COUNT; i++) {
        uint64_t bytes = 0;
        FOR_EACH (point, track->points)
            bytes |= point->usage.phase_bytes[stacking_order[i]];
        if (bytes)
            json_array_append_new(layers, json_integer(stacking_order[i]));
    }
    json_array_append_new(layers, json_integer(SERIES_CACHED));
    return layers;
}

static json_t *shown_json(struct page *page, const struct gpu_snapshot *gpu, size_t holder_limit)
{
    json_t *array = json_array();
    row_list rows = phrase_rows(page->report, gpu);
    FOR_EACH (row, rows)
        json_array_append_new(array, json_pack("{s:i, s:s, s:I, s:b}", "series", row->series,
                                               "title", row->title, "bytes", (json_int_t)row->bytes,
                                               "hasFailed", row->has_failed));
    return json_pack(
        "{s:f, s:s, s:o, s:o}", "time", time_ms(page, gpu->time_us), "title",
        phrase_moment(page->report, gpu), "rows", array, "holders",
        holders_json(page, gpu->holders.items, smaller(gpu->holders.count, holder_limit)));
}

static json_t *gpu_json(struct page *page, const struct gpu_snapshot *gpu,
                        const struct track *track, holder_sample_list samples)
{
    const struct postmortem *report = page->report;
    json_t *layers = layers_of(track), *points = json_array(), *held = json_object(),
           *gaps = json_array();
    size_t holder_limit =
        8 + 2 * page->detail / (gpu == report->focus ? 1 : report->summary->gpus.count);
    json_t *shown = shown_json(page, gpu, holder_limit);
    FOR_EACH (point, track->points)
        json_array_append_new(points, point_json(page, point, layers));
    FOR_EACH (sample, samples)
        json_object_set_new(held, format("%zu", sample->point),
                            holders_json(page, sample->holders, sample->holder_count));
    FOR_EACH (gap, report->summary->gaps)
        FOR_EACH (user, gpu->gpu->users)
            if (user->process == gap->process && json_array_size(gaps) < 128)
                json_array_append_new(gaps, json_pack("[ff]", time_ms(page, gap->start_us),
                                                      time_ms(page, gap->end_us)));
    const struct failure *failure = phrase_failure(report);
    bool has_failed = failure && failure->gpu == gpu->gpu;
    const struct replay_process *first = gpu->gpu->users.items[0].process;
    return json_pack("{s:o, s:o, s:o, s:I, s:b, s:o, s:o, s:o, s:o, s:o, s:o?}", "name",
                     page_text(phrase_gpu_name(report->summary->replay, gpu->gpu), 0), "title",
                     page_text(phrase_gpu(report, gpu), 0), "process",
                     page_text(process_title(first), 0), "total",
                     (json_int_t)(gpu->is_total_known ? gpu->total_bytes : 0), "isFocus",
                     gpu == report->focus, "layers", layers, "points", points, "holders", held,
                     "gaps", gaps, "shown", shown, "failure",
                     has_failed ? json_pack("{s:f, s:f}", "time", time_ms(page, failure->time_us),
                                            "bytes", (double)failure->bytes)
                                : NULL);
}

struct ranked_segment {
    const struct owned_address_map *owner;
    const struct segment *segment;
};

static int most_unused_first(const void *left, const void *right)
{
    const struct segment *a = ((const struct ranked_segment *)left)->segment;
    const struct segment *b = ((const struct ranked_segment *)right)->segment;
    return COMPARE(b->bytes - b->used_bytes, a->bytes - a->used_bytes);
}

/* Each piece is [offset, span, phase, node, bytes, count]. Blocks too close to tell apart are one.
 */
static json_t *segment_json(struct page *page, struct ranked_segment ranked)
{
    const struct segment *segment = ranked.segment;
    const struct placed_block *blocks = ranked.owner->map.blocks.items;
    json_t *pieces = json_array();
    for (size_t at = segment->first_block, end = at + segment->block_count; at < end;) {
        const struct placed_block *first = &blocks[at++], *last = first;
        uint64_t bytes = first->holding.bytes;
        while (at < end && blocks[at].address + blocks[at].holding.bytes - first->address <
                               segment->bytes / PIECES_A_SEGMENT) {
            last = &blocks[at++];
            bytes += last->holding.bytes;
        }
        json_array_append_new(
            pieces, json_pack("[IIiIII]", (json_int_t)(first->address - segment->address),
                              (json_int_t)(last->address + last->holding.bytes - first->address),
                              first->holding.label.phase,
                              node_of(page, ranked.owner->process, first->holding.stack),
                              (json_int_t)bytes, (json_int_t)(last - first + 1)));
    }
    return json_pack("{s:I, s:I, s:o}", "bytes", (json_int_t)segment->bytes, "unused",
                     (json_int_t)(segment->bytes - segment->used_bytes), "pieces", pieces);
}

static json_t *segments_json(struct page *page, const struct gpu_snapshot *gpu)
{
    LIST(struct ranked_segment) ranked = {0};
    address_map_list maps = address_maps_at(page->report->summary, gpu);
    FOR_EACH (owner, maps)
        FOR_EACH (segment, owner->map.segments)
            if (segment->is_carved && segment->used_bytes < segment->bytes)
                *LIST_ADD(ranked) = (struct ranked_segment){owner, segment};
    LIST_SORT(ranked, most_unused_first);
    json_t *largest = json_array();
    for (size_t i = 0; i < ranked.count && i < 4 + page->detail / 32; i++)
        json_array_append_new(largest, segment_json(page, ranked.items[i]));
    return json_pack("{s:I, s:I, s:o}", "count", (json_int_t)ranked.count, "cached",
                     (json_int_t)gpu->usage.cached_bytes, "largest", largest);
}

void page_add_gpus(json_t *root, const struct postmortem *report, size_t detail)
{
    const struct launch_summary *summary = report->summary;
    size_t count = larger(summary->gpus.count, 1);
    struct page page = {report, detail, json_array(), json_array(), json_object()};
    const struct timeline *timeline =
        timeline_make(summary->launch, 8 + detail * smaller(count, 4) / count,
                      report->focus ? report->focus->time_us : 0, postmortem_steps(report));
    const holder_sample_list *samples =
        holder_samples_take(summary, timeline, 2 + detail / (count + 1));

    /* The focus is first to take room for its stacks. */
    json_t *gpus = json_array(), *marks = json_array(), *focus = NULL;
    if (report->focus) {
        size_t index = report->focus->gpu->index;
        focus = gpu_json(&page, report->focus, &timeline->tracks.items[index], samples[index]);
    }
    FOR_EACH (finding, report->findings)
        if (!strcmp(finding->id, "fragmentation") && report->failure_gpu)
            json_object_set_new(root, "segments", segments_json(&page, report->failure_gpu));
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct gpu_snapshot *gpu = report->gpus[i];
        size_t index = gpu->gpu->index;
        if (gpu == report->focus)
            json_array_append_new(gpus, focus);
        else if (i < 8 + detail / 4)
            json_array_append_new(
                gpus, gpu_json(&page, gpu, &timeline->tracks.items[index], samples[index]));
    }
    for (size_t i = 0; i < summary->mark_count; i++)
        json_array_append_new(marks, json_pack("[fo]", time_ms(&page, summary->marks[i].time_us),
                                               page_text(summary->marks[i].name, 0)));
    json_object_update_new(root, json_pack("{s:f, s:I, s:o, s:o, s:o, s:o}", "end",
                                           time_ms(&page, timeline->end_us), "gpuCount",
                                           (json_int_t)summary->gpus.count, "gpus", gpus, "marks",
                                           marks, "names", page.names, "nodes", page.nodes));
    json_decref(page.known);
}
