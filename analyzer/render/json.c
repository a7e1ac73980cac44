/* A report or a comparison as JSON. Fields may be added, but never renamed; docs/reference/json.md
 * lists them. */
#include "analyzer/render/json.h"

#include <math.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/measure/stack_names.h"
#include "analyzer/render/json_parts.h"
#include "analyzer/render/output_format.h"

static void add_stack(json_t *object, const struct replay_process *process, uint32_t stack)
{
    json_t *frames = js_add_array(object, "stack");
    for (struct named_frame frame; stack_next_frame(process, &stack, &frame);) {
        json_t *row = js_add_object(frames);
        js_set(row, "function", json_string(frame.function));
        js_set(row, "file", json_string(frame.file));
        js_set(row, "line", js_number_if(frame.line, frame.line));
        js_set(row, "class", js_text_or_null(frame.class_name));
        js_set(row, "language", json_string(frame.is_python ? "python" : "native"));
        if (!frame.is_python)
            js_set(row, "offset", js_number(frame.offset));
    }
}

static void add_identity(json_t *object, const struct replay_process *process)
{
    long rank = process_rank(process);
    js_set(object, "host", json_string(process->host));
    js_set(object, "pid", js_number(process->trace->header.pid));
    js_set(object, "rank", js_number_if(rank >= 0, (uint64_t)rank));
}

static json_t *failure_json(const struct failure *failure)
{
    json_t *object = json_object();
    js_set(object, "time", json_string(time_iso(failure->time_us)));
    add_identity(object, failure->process);
    js_set(object, "device", js_number(failure->ordinal));
    js_set(object, "device_uuid", js_text_or_null(failure->gpu->uuid));
    js_set(object, "call",
           json_string(catalog_string(&failure->process->ledger->catalog, failure->call)));
    js_set(object, "requested_bytes", js_number(failure->bytes));
    js_set(object, "on_host", json_boolean(memory_is_on_host(failure->memory)));
    js_set(object, "phase", json_string(phase_names[failure->label.phase]));
    js_set(object, "stage", json_string(stage_names[failure->label.stage]));
    add_stack(object, failure->process, failure->stack);
    return object;
}

static void add_failures(json_t *root, const struct postmortem *report)
{
    const struct deficit *deficit = &report->deficit;
    json_t *failure = report->failure ? failure_json(report->failure) : json_null();
    if (report->failure) {
        js_set(failure, "input", js_input(&report->input));
        js_set(failure, "largest_input", js_input(&report->largest_input));
    }
    js_set(root, "failure", failure);
    json_t *others = js_add_array(root, "other_failures");
    for (size_t i = 0; i < failures_listed_count(&report->summary->failures); i++)
        json_array_append_new(others, failure_json(&report->summary->failures.others[i]));
    js_set(root, "deficit",
           deficit->least_bytes
               ? json_pack("{s:o, s:o}", "least_bytes", js_number(deficit->least_bytes),
                           "likely_bytes", js_number(deficit->likely_bytes))
               : json_null());
    json_t *account = deficit->least_bytes ? json_object() : json_null();
    for (int row = 0; row < ROW_COUNT && deficit->least_bytes; row++)
        js_set(account, row_names[row], js_number(report->account_bytes[row]));
    js_set(root, "account", account);
}

static void add_history(json_t *object, const struct gpu_snapshot *snapshot, size_t holder_limit)
{
    json_t *stages = js_add_array(object, "stages");
    FOR_EACH (growth, snapshot->stages.all) {
        json_t *row = js_add_object(stages);
        js_set(row, "stage", json_string(stage_names[growth->stage]));
        js_set(row, "start", json_string(time_iso(growth->start_us)));
        js_set(row, "held_bytes", js_number(growth->held_bytes));
        js_set(row, "peak_bytes", js_number(growth->peak_bytes));
        js_add_phases(row, "peak_phases", growth->peak_phase_bytes);
    }
    json_t *holders = js_add_array(object, "holders");
    for (size_t i = 0; i < snapshot->holders.count && i < holder_limit; i++) {
        const struct holder *holder = &snapshot->holders.items[i];
        json_t *row = js_add_object(holders);
        js_set(row, "bytes", js_number(holder->bytes));
        js_set(row, "count", js_number(holder->count));
        js_set(row, "pid", js_number(holder->process->trace->header.pid));
        js_set(row, "phase", json_string(phase_names[holder->label.phase]));
        js_set(row, "stage", json_string(stage_names[holder->label.stage]));
        add_stack(row, holder->process, holder->stack);
    }
}

static void fill_device(json_t *object, const struct gpu_snapshot *snapshot, size_t holder_limit)
{
    js_set(object, "host", json_string(snapshot->gpu->host));
    js_set(object, "ordinal", js_number(snapshot->gpu->ordinal));
    js_set(object, "uuid", js_text_or_null(snapshot->gpu->uuid));
    js_set(object, "name", js_text_or_null(snapshot->gpu->name));
    js_set(object, "time", json_string(time_iso(snapshot->time_us)));
    js_set(object, "total_bytes", js_number(snapshot->total_bytes));
    js_set(object, "total_is_known", json_boolean(snapshot->is_total_known));
    js_set(object, "is_integrated", json_boolean(snapshot->gpu->is_integrated));
    js_add_phases(object, "phases", snapshot->usage.phase_bytes);
    js_set(object, "cached_bytes", js_number(snapshot->usage.cached_bytes));
    js_set(object, "untracked_bytes", js_number(snapshot->untracked_bytes));
    js_set(object, "other_processes_bytes",
           js_number_if(snapshot->others_view == OTHERS_KNOWN, snapshot->others_bytes));
    json_t *others = js_add_array(object, "other_processes");
    FOR_EACH (other, snapshot->others) {
        json_t *row = js_add_object(others);
        js_set(row, "pid", js_number(other->pid));
        js_set(row, "name", js_text_or_null(other->name));
        js_set(row, "bytes", js_number_if(other->bytes, other->bytes));
    }
    js_set(object, "free_bytes", js_number(snapshot->free_bytes));
    js_set(object, "free_is_measured", json_boolean(snapshot->is_free_measured));
    js_set(object, "oversubscribed_bytes", js_number(snapshot->oversubscribed_bytes));
    add_history(object, snapshot, holder_limit);
}

static void add_peaks(json_t *object, const struct phase_peaks *peaks)
{
    json_t *all = need(json_object());
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (!peaks->gpu->peak_phase_bytes[phase])
            continue;
        json_t *peak =
            need(json_pack("{s:o}", "bytes", js_number(peaks->gpu->peak_phase_bytes[phase])));
        json_t *holders = js_add_array(peak, "holders");
        named_list functions = phase_peaks_by_function(peaks, phase);
        FOR_EACH (function, functions)
            json_array_append_new(holders, json_pack("{s:s, s:o}", "function", function->name,
                                                     "bytes", js_number(function->bytes)));
        js_set(all, phase_names[phase], peak);
    }
    js_set(all, "total", json_pack("{s:o}", "bytes", js_number(peaks->gpu->peak_used_bytes)));
    js_set(object, "peaks", all);
}

static json_t *rising_json(const struct outlook *outlook, size_t index)
{
    const struct gpu_outlook *gpu =
        index < outlook->gpus.count ? &outlook->gpus.items[index] : NULL;
    if (!gpu || !gpu->rising)
        return json_null();
    return json_pack("{s:s, s:s, s:o, s:o}", "function",
                     stack_inner_name(gpu->process, gpu->rising->stack), "phase",
                     phase_names[gpu->rising->label.phase], "bytes", js_number(gpu->rising->bytes),
                     "count", js_number(gpu->rising->count));
}

static void fill_process(json_t *object, const struct launch_summary *summary,
                         const struct replay_process *process)
{
    const struct vlmt_header *header = &process->trace->header;
    const struct ledger_counts *counts = &process->ledger->counts;
    add_identity(object, process);
    js_set(object, "name", json_string(process->name));
    js_set(object, "outcome",
           json_string(outcome_names[summary_process_outcome(summary, process->trace)]));
    js_set(object, "exit_status",
           header->ending & VLMT_EXITED ? json_integer(header->exit_status) : json_null());
    js_set(object, "allocations", js_number(counts->allocations));
    js_set(object, "frees", js_number(counts->frees));
    js_set(object, "live_bytes", js_number(counts->live_bytes));
    js_set(object, "peak_bytes", js_number(counts->peak_bytes));
    js_set(object, "tensors", js_number(counts->tensors));
    js_set(object, "tensor_peak_bytes", js_number(counts->tensor_peak_bytes));
    js_set(object, "pinned_host_live_bytes", js_number(counts->pinned_live_bytes));
    js_set(object, "pinned_host_peak_bytes", js_number(counts->pinned_peak_bytes));
    js_set(object, "python", js_text_or_null(process->python));
    js_add_variables(object, process->variables);
}

static void fill_finding(json_t *object, const struct finding *finding)
{
    js_set(object, "id", json_string(finding->id));
    js_set(object, "summary", json_string(finding->summary));
    js_set(object, "excess_bytes", js_number(finding->excess_bytes));
    js_add_texts(object, "evidence", finding->evidence);
    json_t *fixes = js_add_array(object, "fixes");
    FOR_EACH (fix, finding->fixes) {
        json_t *row = js_add_object(fixes);
        js_set(row, "text", json_string(fix->text));
        js_add_texts(row, "args", fix->args);
        js_add_variables(row, fix->env);
        js_set(row, "checked",
               json_string(fix->change.is_simulated  ? "simulated"
                           : fix->change.is_replayed ? "replayed"
                                                     : "estimated"));
        js_set(row, "change",
               json_pack("{s:s, s:o}", "kind", change_names[fix->change.kind], "factor",
                         fix->change.factor > 0 && isfinite(fix->change.factor)
                             ? json_real(fix->change.factor)
                             : json_null()));
    }
    js_add_texts(object, "will_not_help", finding->futile);
}

static void add_launch(json_t *root, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    js_set(root, "launch", json_string(summary->launch->id));
    js_set(root, "launches_found", js_number(report->launch_count));
    js_set(root, "command", json_string(report->setup.command));
    js_set(root, "start", json_string(time_iso(summary->launch->start_us)));
    js_set(root, "end", json_string(time_iso(summary->end_us)));
    js_set(root, "exit_status",
           summary->has_exit_status ? json_integer(summary->exit_status) : json_null());
    js_set(root, "signal", summary->signal ? json_integer(summary->signal) : json_null());
    js_set(root, "at", json_string(moment_names[report->moment]));
}

static void add_setup(json_t *root, const struct launch_config *setup)
{
    js_set(root, "engine",
           setup->engine ? json_pack("{s:s, s:o}", "name", setup->engine->name, "version",
                                     js_text_or_null(setup->version))
                         : json_null());
    json_t *array = js_add_array(root, "settings");
    FOR_EACH (setting, setup->settings)
        json_array_append_new(
            array, json_pack("{s:s, s:s, s:s, s:s}", "name", setting->name, "value", setting->value,
                             "source", source_names[setting->source], "where", setting->where));
}

static void add_hosts(json_t *root, const struct hosts *hosts)
{
    json_t *array = js_add_array(root, "unused_gpus");
    FOR_EACH (unused, hosts->unused_gpus) {
        json_t *row = js_add_object(array);
        js_set(row, "host", json_string(unused->host));
        js_set(row, "ordinal", js_number(unused->ordinal));
        js_set(row, "uuid", json_string(unused->gpu.uuid));
        js_set(row, "name", js_text_or_null(unused->gpu.name));
        js_set(row, "total_bytes", js_number(unused->gpu.total_bytes));
        js_set(row, "free_bytes", js_number_if(unused->gpu.is_free_known, unused->gpu.free_bytes));
    }
    array = js_add_array(root, "hosts");
    FOR_EACH (host, hosts->all) {
        const struct host_memory *memory = &host->memory;
        json_t *row = js_add_object(array);
        js_set(row, "host", json_string(host->name));
        js_set(row, "total_bytes", js_number_if(memory->total_bytes, memory->total_bytes));
        js_set(row, "available_bytes", js_number_if(memory->total_bytes, memory->available_bytes));
        js_set(row, "cgroup_limit_bytes", js_number_if(memory->limit_bytes, memory->limit_bytes));
        js_set(row, "cgroup_used_bytes", js_number_if(memory->limit_bytes, memory->group_bytes));
    }
}

static json_t *fit_json(const struct fit_answer *answer)
{
#define VERDICT_NAME(enumerator, name) name,
    static const char *const verdicts[] = {VERDICTS(VERDICT_NAME)};
    const struct pass_input *largest = &answer->largest;
    json_t *object = json_object();
    js_set(object, "verdict", json_string(verdicts[answer->verdict]));
    js_set(object, "margin_bytes",
           answer->has_margin ? json_integer(answer->margin_bytes) : json_null());
    js_set(object, "error_bytes", js_number(answer->error_bytes));
    js_set(object, "weights_bytes", js_number_if(answer->weights_bytes, answer->weights_bytes));
    js_set(object, "kv_cache_tokens", js_number_if(answer->cache_tokens, answer->cache_tokens));
    js_set(object, "largest",
           largest->kind ? json_pack("{s:o, s:o, s:o, s:s}", "width", js_number(largest->width),
                                     "height", js_number(largest->height), "frames",
                                     js_number_if(largest->frames, largest->frames), "limit",
                                     answer->is_largest_capped ? "engine" : "memory")
                         : json_null());
    js_add_texts(object, "sentences", answer->sentences);
    return object;
}

static void render_answer(const struct fit_answer *answer, FILE *out)
{
    js_print(need(json_pack("{s:i, s:b, s:o, s:[], s:[]}", "schema", JSON_SCHEMA, "simulated", true,
                            "fit", fit_json(answer), "findings", "devices")),
             out);
}

json_t *json_of_report(const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    json_t *root = need(json_object());
    js_set(root, "schema", js_number(JSON_SCHEMA));
    js_set(root, "complete", json_boolean(summary->is_complete));
    js_set(root, "outcome", json_string(outcome_names[report->outcome]));
    js_set(root, "may_be_running", json_boolean(summary->may_be_running));
    js_set(root, "simulated", json_boolean(report->is_simulated));
    js_set(root, "fit", report->fit ? fit_json(report->fit) : json_null());
    add_launch(root, report);
    add_setup(root, &report->setup);
    js_set(root, "model",
           *report->model.path
               ? json_pack("{s:s, s:o, s:b}", "path", report->model.path, "weight_bytes",
                           js_number_if(report->model.weight_bytes, report->model.weight_bytes),
                           "size_is_estimate", report->model.is_estimate)
               : json_null());
    add_failures(root, report);
    js_set(root, "headroom", js_headroom(&report->outlook.headroom));

    json_t *array = js_add_array(root, "findings");
    FOR_EACH (finding, report->findings)
        fill_finding(js_add_object(array), finding);
    array = js_add_array(root, "devices");
    for (size_t i = 0; i < summary->gpus.count; i++) {
        json_t *device = js_add_object(array);
        size_t index = report->gpus[i]->gpu->index;
        fill_device(device, report->gpus[i], report->holder_limit);
        add_peaks(device, &report->extras.phase_peaks[index]);
        js_set(device, "rising", rising_json(&report->outlook, index));
    }
    add_hosts(root, &report->hosts);
    array = js_add_array(root, "processes");
    FOR_EACH (process, summary->replay->processes)
        fill_process(js_add_object(array), summary, process);
    array = js_add_array(root, "marks");
    FOR_EACH (mark, summary->marks) {
        json_t *row = js_add_object(array);
        js_set(row, "name", json_string(mark->name));
        js_set(row, "time", json_string(time_iso(mark->time_us)));
        js_set(row, "pid", js_number(mark->pid));
        js_set(row, "used_bytes", js_number(mark->used_bytes));
    }
    js_add_texts(root, "notes", report->notes);
    return root;
}

static void render(const struct postmortem *report, FILE *out)
{
    js_print(json_of_report(report), out);
}

static json_t *side_json(const struct postmortem *report)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:b, s:s?}", "launch", report->summary->launch->id,
                     "command", report->setup.command, "outcome", outcome_names[report->outcome],
                     "at", moment_names[report->moment], "complete", report->summary->is_complete,
                     "finding", postmortem_lead_id(report));
}

static json_t *change_json(const struct size_change *change, const char *key, const char *function)
{
    return json_pack("{s:s, s:s*, s:I, s:I, s:I}", key, change->name, "function", function,
                     "a_bytes", (json_int_t)change->bytes[SIDE_A], "b_bytes",
                     (json_int_t)change->bytes[SIDE_B], "change_bytes",
                     (json_int_t)size_change_bytes(change));
}

static json_t *setting_json(const struct launch_setting *setting)
{
    return setting ? json_pack("{s:s, s:s}", "value", setting->value, "source",
                               source_names[setting->source])
                   : json_null();
}

static void render_comparison(const struct comparison *comparison, FILE *out)
{
    json_t *evidence = json_array(), *terms = json_array(), *holders = json_array(),
           *settings = json_array();
    FOR_EACH (text, comparison->evidence)
        json_array_append_new(evidence, json_string(*text));
    FOR_EACH (term, comparison->terms)
        json_array_append_new(terms, change_json(term, "name", NULL));
    FOR_EACH (holder, comparison->holders)
        if (json_array_size(holders) < comparison->sides[SIDE_A]->holder_limit)
            json_array_append_new(holders, change_json(holder, "phase", holder->title));
    FOR_EACH (change, comparison->settings)
        json_array_append_new(settings, json_pack("{s:s, s:o, s:o}", "name", change->name, "a",
                                                  setting_json(change->sides[SIDE_A]), "b",
                                                  setting_json(change->sides[SIDE_B])));
    json_t *root = need(json_pack(
        "{s:i, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:o}", "schema", JSON_SCHEMA, "summary",
        comparison->summary, "lead", comparison->lead, "evidence", evidence, "a",
        side_json(comparison->sides[SIDE_A]), "b", side_json(comparison->sides[SIDE_B]), "terms",
        terms, "holders", holders, "settings", settings));
    js_print(root, out);
}

const struct output_format json_format = {"json",
                                          "*.json",
                                          .is_private = true,
                                          .render = render,
                                          .extras = {.has_phase_peaks = true},
                                          .render_answer = render_answer,
                                          .render_comparison = render_comparison};
