/* A running launch as JSON. docs/reference/json.md lists the fields. */
#include "analyzer/render/live_json.h"

#include "analyzer/base/times.h"
#include "analyzer/measure/stack_names.h"
#include "analyzer/render/json_parts.h"

static void fill_device(json_t *object, const struct live_row *row)
{
    const struct live_gpu *gpu = row->gpu;
    bool is_known = gpu->gpu->total_bytes;
    js_set(object, "host", json_string(gpu->gpu->host));
    js_set(object, "ordinal", js_number(gpu->gpu->ordinal));
    js_set(object, "uuid", js_text_or_null(gpu->gpu->uuid));
    js_set(object, "name", js_text_or_null(gpu->gpu->name));
    js_set(object, "stage", json_string(stage_names[gpu->stage]));
    js_set(object, "total_bytes", js_number_if(is_known, gpu->gpu->total_bytes));
    js_add_phases(object, "phases", gpu->usage.phase_bytes);
    js_add_phases(object, "peak_phases", gpu->last_minute.phase_bytes);
    js_set(object, "cached_bytes", js_number(gpu->usage.cached_bytes));
    js_set(object, "untracked_bytes", js_number(gpu->beyond_bytes));
    js_set(object, "free_bytes", js_number_if(is_known, gpu->free_bytes));
    js_set(object, "headroom_bytes", js_number_if(is_known, row->headroom_bytes));
    js_set(object, "least_headroom_bytes", js_number_if(is_known, row->least_headroom_bytes));
    js_set(object, "failures", js_number(gpu->failures));
    js_set(object, "bytes_a_minute", js_number(gpu->bytes_a_minute));
    js_set(object, "seconds_left", js_number_if(row->time_left_us, row->time_left_us / SECOND_US));
    json_t *growers = js_add_array(object, "growers");
    for (size_t i = 0; i < gpu->growers.count && i < DEFAULT_HOLDERS; i++) {
        const struct grower *grower = &gpu->growers.items[i];
        json_t *entry = js_add_object(growers);
        js_set(entry, "function", json_string(stack_inner_name(grower->process, grower->stack)));
        js_set(entry, "phase", json_string(phase_names[grower->phase]));
        js_set(entry, "bytes", js_number(grower->bytes));
        js_set(entry, "bytes_a_minute", js_number(grower->bytes_a_minute));
    }
}

void render_live_json(const struct live_report *report, const char *launch_id, FILE *out)
{
    json_t *root = need(json_object());
    js_set(root, "schema", js_number(JSON_SCHEMA));
    js_set(root, "launch", json_string(launch_id));
    js_set(root, "running", json_boolean(report->view.running_count));
    js_set(root, "seconds", js_number(report->view.age_us / SECOND_US));
    js_set(root, "headroom", js_headroom(&report->headroom));
    json_t *devices = js_add_array(root, "devices");
    FOR_EACH (row, report->rows)
        fill_device(js_add_object(devices), row);
    js_print(root, out);
}
