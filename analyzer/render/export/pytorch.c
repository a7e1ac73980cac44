/* A snapshot for PyTorch's memory viewer, as JSON. Processes have their own addresses, so each
 * process on each GPU is one of its devices. */
#include <jansson.h>

#include "analyzer/render/output_format.h"
#include "analyzer/render/phrases.h"

enum {
    MAX_FRAMES = 32, /* the format repeats them in each event */
    SMALL_SEGMENT_BYTES = 2 << 20,
};

static json_t *frames_of(const struct replay_process *process, uint32_t stack)
{
    json_t *frames = json_array();
    const void *mark = keep_mark();
    frame_list telling = stack_telling_frames(process, stack);
    for (size_t i = 0; i < telling.count && i < MAX_FRAMES; i++) {
        const struct named_frame *frame = &telling.items[i];
        json_array_append_new(
            frames, json_pack("{s:s, s:I, s:s}", "filename", text_base_name(frame->file), "line",
                              (json_int_t)frame->line, "name", frame_name(frame)));
    }
    keep_no_more(mark);
    return frames;
}

static void print_item(FILE *out, json_t *item, bool is_first)
{
    fputs(is_first ? "\n" : ",\n", out);
    json_dumpf(need(item), out, JSON_COMPACT);
    json_decref(item);
}

static void add_gap(json_t *blocks, uint64_t start, uint64_t end)
{
    if (end > start)
        json_array_append_new(blocks,
                              json_pack("{s:I, s:I, s:I, s:s, s:[]}", "address", (json_int_t)start,
                                        "size", (json_int_t)(end - start), "requested_size",
                                        (json_int_t)0, "state", "inactive", "frames"));
}

static json_t *segment_json(const struct followed_user *device, size_t index,
                            const struct segment *segment)
{
    json_t *blocks = json_array();
    uint64_t end = segment->address;
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct placed_block *block =
            &device->changes.map.blocks.items[segment->first_block + i];
        json_int_t size = (json_int_t)block->holding.bytes;
        add_gap(blocks, end, block->address);
        json_array_append_new(
            blocks,
            json_pack("{s:I, s:I, s:I, s:s, s:s, s:o}", "address", (json_int_t)block->address,
                      "size", size, "requested_size", size, "state", "active_allocated", "category",
                      phase_names[block->holding.label.phase], "frames",
                      frames_of(device->changes.user.process, block->holding.stack)));
        end = block->address + block->holding.bytes;
    }
    add_gap(blocks, end, segment->address + segment->bytes);
    json_int_t used = (json_int_t)segment->used_bytes;
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:i, s:s, s:[ii], s:[], s:o}", "device",
                     (json_int_t)index, "address", (json_int_t)segment->address, "total_size",
                     (json_int_t)segment->bytes, "allocated_size", used, "active_size", used,
                     "requested_size", used, "stream", 0, "segment_type",
                     segment->bytes <= SMALL_SEGMENT_BYTES ? "small" : "large", "segment_pool_id",
                     0, 0, "frames", "blocks", blocks);
}

static json_t *event_json(const struct followed_user *device, const struct map_change *change,
                          const char *action)
{
    bool is_removal = change->kind == BLOCK_REMOVED || change->kind == SEGMENT_REMOVED;
    json_t *event = json_pack(
        "{s:s, s:I, s:I, s:i, s:I, s:s, s:o}", "action", action, "addr",
        (json_int_t)change->address, "size", (json_int_t)change->bytes, "stream", 0, "time_us",
        (json_int_t)change->time_us, "category", phase_names[change->phase], "frames",
        frames_of(device->changes.user.process, is_removal ? 0 : change->stack));
    if (change->kind == REQUEST_FAILED)
        json_object_set_new(event, "device_free",
                            json_integer((json_int_t)device->gpu->free_bytes));
    return event;
}

/* The viewer needs some event of the category "unknown", which a segment's is. */
static void print_events(FILE *out, const struct followed_user *device)
{
    static const char *const actions[] = {[SEGMENT_ADDED] = "segment_alloc",
                                          [SEGMENT_REMOVED] = "segment_free",
                                          [BLOCK_ADDED] = "alloc",
                                          [BLOCK_REMOVED] = "free_requested",
                                          [REQUEST_FAILED] = "oom"};
    FOR_EACH (change, device->changes.all) {
        print_item(out, event_json(device, change, actions[change->kind]),
                   change == device->changes.all.items);
        if (change->kind == BLOCK_REMOVED)
            print_item(out, event_json(device, change, "free_completed"), false);
    }
}

static void render(const struct postmortem *report, FILE *out)
{
    const struct extras *extras = &report->extras;
    json_t *names = json_array();
    FOR_EACH (device, extras->users)
        json_array_append_new(names,
                              json_sprintf("%s on %s", process_title(device->changes.user.process),
                                           phrase_gpu(report, device->gpu)));

    size_t count = 0;
    fputs("{\"segments\":[", out);
    FOR_EACH (device, extras->users)
        FOR_EACH (segment, device->changes.map.segments)
            print_item(out, segment_json(device, (size_t)(device - extras->users.items), segment),
                       !count++);
    fputs("\n],\"device_traces\":[", out);
    FOR_EACH (device, extras->users) {
        fputs(device == extras->users.items ? "[" : ",[", out);
        print_events(out, device);
        fputs("\n]", out);
    }
    fputs("],\"allocator_settings\":", out);
    print_item(out, json_pack("{s:o}", "devices", names), true);
    fputs("}\n", out);
}

const struct output_format pytorch_format = {"pytorch", .is_export = true, .render = render,
                                             .extras.has_map_changes = true};
