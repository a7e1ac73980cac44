/* A report or a comparison as JSON. Fields may be added, but never renamed; docs/reference/json.md
 * lists them. */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/measure/stack_names.h"
#include "analyzer/render/output_format.h"

enum {
    JSON_SCHEMA = 1
};

/* A request of SIZE_MAX is a real thing to find in a trace, but not a JSON integer to jansson. */
static json_t *number(uint64_t value)
{
    return value > INT64_MAX ? json_real((double)value) : json_integer((json_int_t)value);
}

static json_t *number_if(bool is_known, uint64_t value)
{
    return is_known ? number(value) : json_null();
}

static json_t *text_or_null(const char *text)
{
    return *text ? json_string(text) : json_null();
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, need(value));
}

static void print(json_t *root, FILE *out)
{
    json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    json_decref(root);
}

static json_t *add_object(json_t *array)
{
    json_t *object = need(json_object());
    json_array_append_new(array, object);
    return object;
}

static json_t *add_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    set(object, key, array);
    return array;
}

static void add_texts(json_t *object, const char *key, text_list texts)
{
    json_t *array = add_array(object, key);
    FOR_EACH (text, texts)
        json_array_append_new(array, json_string(*text));
}

static void add_variables(json_t *object, text_list assignments)
{
    json_t *variables = json_object();
    FOR_EACH (variable, assignments) {
        int length = (int)strcspn(*variable, "=");
        set(variables, format("%.*s", length, *variable), json_string(*variable + length + 1));
    }
    set(object, "env", variables);
}

static void add_stack(json_t *object, const struct replay_process *process, uint32_t stack)
{
    json_t *frames = add_array(object, "stack");
    for (struct named_frame frame; stack_next_frame(process, &stack, &frame);) {
        json_t *row = add_object(frames);
        set(row, "function", json_string(frame.function));
        set(row, "file", json_string(frame.file));
        set(row, "line", number_if(frame.line, frame.line));
        set(row, "class", text_or_null(frame.class_name));
        set(row, "language", json_string(frame.is_python ? "python" : "native"));
        if (!frame.is_python)
            set(row, "offset", number(frame.offset));
    }
}

static void add_identity(json_t *object, const struct replay_process *process)
{
    long rank = process_rank(process);
    set(object, "host", json_string(process->host));
    set(object, "pid", number(process->trace->header.pid));
    set(object, "rank", number_if(rank >= 0, (uint64_t)rank));
}

static json_t *failure_json(const struct failure *failure)
{
    json_t *object = json_object();
    set(object, "time", json_string(time_iso(failure->time_us)));
    add_identity(object, failure->process);
    set(object, "device", number(failure->ordinal));
    set(object, "device_uuid", text_or_null(failure->gpu->uuid));
    set(object, "call",
        json_string(catalog_string(&failure->process->ledger->catalog, failure->call)));
    set(object, "requested_bytes", number(failure->bytes));
    set(object, "on_host", json_boolean(memory_is_on_host(failure->memory)));
    set(object, "phase", json_string(phase_names[failure->label.phase]));
    set(object, "stage", json_string(stage_names[failure->label.stage]));
    add_stack(object, failure->process, failure->stack);
    return object;
}

static json_t *input_json(const struct pass_input *input)
{
    if (input->kind == INPUT_UNKNOWN)
        return json_null();
    json_t *ids = input->request_ids.count ? need(json_array()) : json_null();
    FOR_EACH (id, input->request_ids)
        json_array_append_new(ids, json_string(*id));
    return json_pack(
        "{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "kind", input_kind_names[input->kind], "items",
        number_if(input->items, input->items), "patches", number_if(input->patches, input->patches),
        "tokens", number_if(input->tokens, input->tokens), "width",
        number_if(input->width, input->width), "height", number_if(input->height, input->height),
        "frames", number_if(input->frames, input->frames), "request_ids", ids);
}

static void add_failures(json_t *root, const struct postmortem *report)
{
    const struct deficit *deficit = &report->deficit;
    json_t *failure = report->failure ? failure_json(report->failure) : json_null();
    if (report->failure) {
        set(failure, "input", input_json(&report->input));
        set(failure, "largest_input", input_json(&report->largest_input));
    }
    set(root, "failure", failure);
    json_t *others = add_array(root, "other_failures");
    for (size_t i = 0; i < failures_listed_count(&report->summary->failures); i++)
        json_array_append_new(others, failure_json(&report->summary->failures.others[i]));
    set(root, "deficit",
        deficit->least_bytes ? json_pack("{s:o, s:o}", "least_bytes", number(deficit->least_bytes),
                                         "likely_bytes", number(deficit->likely_bytes))
                             : json_null());
    json_t *account = deficit->least_bytes ? json_object() : json_null();
    for (int row = 0; row < ROW_COUNT && deficit->least_bytes; row++)
        set(account, row_names[row], number(report->account_bytes[row]));
    set(root, "account", account);
}

static void add_phases(json_t *object, const char *key, const uint64_t bytes[PHASE_COUNT])
{
    json_t *phases = json_object();
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        set(phases, phase_names[phase], number(bytes[phase]));
    set(object, key, phases);
}

static void add_history(json_t *object, const struct gpu_snapshot *snapshot, size_t holder_limit)
{
    json_t *stages = add_array(object, "stages");
    FOR_EACH (growth, snapshot->stages.all) {
        json_t *row = add_object(stages);
        set(row, "stage", json_string(stage_names[growth->stage]));
        set(row, "start", json_string(time_iso(growth->start_us)));
        set(row, "held_bytes", number(growth->held_bytes));
        set(row, "peak_bytes", number(growth->peak_bytes));
        add_phases(row, "peak_phases", growth->peak_phase_bytes);
    }
    json_t *holders = add_array(object, "holders");
    for (size_t i = 0; i < snapshot->holders.count && i < holder_limit; i++) {
        const struct holder *holder = &snapshot->holders.items[i];
        json_t *row = add_object(holders);
        set(row, "bytes", number(holder->bytes));
        set(row, "count", number(holder->count));
        set(row, "pid", number(holder->process->trace->header.pid));
        set(row, "phase", json_string(phase_names[holder->label.phase]));
        set(row, "stage", json_string(stage_names[holder->label.stage]));
        add_stack(row, holder->process, holder->stack);
    }
}

static void fill_device(json_t *object, const struct gpu_snapshot *snapshot, size_t holder_limit)
{
    set(object, "host", json_string(snapshot->gpu->host));
    set(object, "ordinal", number(snapshot->gpu->ordinal));
    set(object, "uuid", text_or_null(snapshot->gpu->uuid));
    set(object, "name", text_or_null(snapshot->gpu->name));
    set(object, "time", json_string(time_iso(snapshot->time_us)));
    set(object, "total_bytes", number(snapshot->total_bytes));
    set(object, "total_is_known", json_boolean(snapshot->is_total_known));
    set(object, "is_integrated", json_boolean(snapshot->gpu->is_integrated));
    add_phases(object, "phases", snapshot->usage.phase_bytes);
    set(object, "cached_bytes", number(snapshot->usage.cached_bytes));
    set(object, "untracked_bytes", number(snapshot->untracked_bytes));
    set(object, "other_processes_bytes",
        number_if(snapshot->others_view == OTHERS_KNOWN, snapshot->others_bytes));
    json_t *others = add_array(object, "other_processes");
    FOR_EACH (other, snapshot->others) {
        json_t *row = add_object(others);
        set(row, "pid", number(other->pid));
        set(row, "name", text_or_null(other->name));
        set(row, "bytes", number_if(other->bytes, other->bytes));
    }
    set(object, "free_bytes", number(snapshot->free_bytes));
    set(object, "free_is_measured", json_boolean(snapshot->is_free_measured));
    set(object, "oversubscribed_bytes", number(snapshot->oversubscribed_bytes));
    add_history(object, snapshot, holder_limit);
}

static void fill_process(json_t *object, const struct launch_summary *summary,
                         const struct replay_process *process)
{
    const struct vlmt_header *header = &process->trace->header;
    const struct ledger_counts *counts = &process->ledger->counts;
    add_identity(object, process);
    set(object, "name", json_string(process->name));
    set(object, "outcome",
        json_string(outcome_names[summary_process_outcome(summary, process->trace)]));
    set(object, "exit_status",
        header->ending & VLMT_EXITED ? json_integer(header->exit_status) : json_null());
    set(object, "allocations", number(counts->allocations));
    set(object, "frees", number(counts->frees));
    set(object, "live_bytes", number(counts->live_bytes));
    set(object, "peak_bytes", number(counts->peak_bytes));
    set(object, "tensors", number(counts->tensors));
    set(object, "tensor_peak_bytes", number(counts->tensor_peak_bytes));
    set(object, "pinned_host_live_bytes", number(counts->pinned_live_bytes));
    set(object, "pinned_host_peak_bytes", number(counts->pinned_peak_bytes));
    set(object, "python", text_or_null(process->python));
    add_variables(object, process->variables);
}

static void fill_finding(json_t *object, const struct finding *finding)
{
    set(object, "id", json_string(finding->id));
    set(object, "summary", json_string(finding->summary));
    set(object, "excess_bytes", number(finding->excess_bytes));
    add_texts(object, "evidence", finding->evidence);
    json_t *fixes = add_array(object, "fixes");
    FOR_EACH (fix, finding->fixes) {
        json_t *row = add_object(fixes);
        set(row, "text", json_string(fix->text));
        add_texts(row, "args", fix->args);
        add_variables(row, fix->env);
        set(row, "checked",
            json_string(fix->change.is_simulated  ? "simulated"
                        : fix->change.is_replayed ? "replayed"
                                                  : "estimated"));
        set(row, "change",
            json_pack("{s:s, s:o}", "kind", change_names[fix->change.kind], "factor",
                      fix->change.factor > 0 && isfinite(fix->change.factor)
                          ? json_real(fix->change.factor)
                          : json_null()));
    }
    add_texts(object, "will_not_help", finding->futile);
}

static void add_launch(json_t *root, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    set(root, "launch", json_string(summary->launch->id));
    set(root, "launches_found", number(report->launch_count));
    set(root, "command", json_string(report->setup.command));
    set(root, "start", json_string(time_iso(summary->launch->start_us)));
    set(root, "end", json_string(time_iso(summary->end_us)));
    set(root, "exit_status",
        summary->has_exit_status ? json_integer(summary->exit_status) : json_null());
    set(root, "signal", summary->signal ? json_integer(summary->signal) : json_null());
    set(root, "at", json_string(moment_names[report->moment]));
}

static void add_setup(json_t *root, const struct launch_config *setup)
{
    set(root, "engine",
        setup->engine ? json_pack("{s:s, s:o}", "name", setup->engine->name, "version",
                                  text_or_null(setup->version))
                      : json_null());
    json_t *array = add_array(root, "settings");
    FOR_EACH (setting, setup->settings)
        json_array_append_new(
            array, json_pack("{s:s, s:s, s:s, s:s}", "name", setting->name, "value", setting->value,
                             "source", source_names[setting->source], "where", setting->where));
}

static void add_hosts(json_t *root, const struct hosts *hosts)
{
    json_t *array = add_array(root, "unused_gpus");
    FOR_EACH (unused, hosts->unused_gpus) {
        json_t *row = add_object(array);
        set(row, "host", json_string(unused->host));
        set(row, "ordinal", number(unused->ordinal));
        set(row, "uuid", json_string(unused->gpu.uuid));
        set(row, "name", text_or_null(unused->gpu.name));
        set(row, "total_bytes", number(unused->gpu.total_bytes));
        set(row, "free_bytes", number_if(unused->gpu.is_free_known, unused->gpu.free_bytes));
    }
    array = add_array(root, "hosts");
    FOR_EACH (host, hosts->all) {
        const struct host_memory *memory = &host->memory;
        json_t *row = add_object(array);
        set(row, "host", json_string(host->name));
        set(row, "total_bytes", number_if(memory->total_bytes, memory->total_bytes));
        set(row, "available_bytes", number_if(memory->total_bytes, memory->available_bytes));
        set(row, "cgroup_limit_bytes", number_if(memory->limit_bytes, memory->limit_bytes));
        set(row, "cgroup_used_bytes", number_if(memory->limit_bytes, memory->group_bytes));
    }
}

static json_t *fit_json(const struct fit_answer *answer)
{
#define VERDICT_NAME(enumerator, name) name,
    static const char *const verdicts[] = {VERDICTS(VERDICT_NAME)};
    const struct pass_input *largest = &answer->largest;
    json_t *object = json_object();
    set(object, "verdict", json_string(verdicts[answer->verdict]));
    set(object, "margin_bytes",
        answer->has_margin ? json_integer(answer->margin_bytes) : json_null());
    set(object, "error_bytes", number(answer->error_bytes));
    set(object, "weights_bytes", number_if(answer->weights_bytes, answer->weights_bytes));
    set(object, "kv_cache_tokens", number_if(answer->cache_tokens, answer->cache_tokens));
    set(object, "largest",
        largest->kind ? json_pack("{s:o, s:o, s:o, s:s}", "width", number(largest->width), "height",
                                  number(largest->height), "frames",
                                  number_if(largest->frames, largest->frames), "limit",
                                  answer->is_largest_capped ? "engine" : "memory")
                      : json_null());
    add_texts(object, "sentences", answer->sentences);
    return object;
}

static void render_answer(const struct fit_answer *answer, FILE *out)
{
    print(need(json_pack("{s:i, s:b, s:o, s:[], s:[]}", "schema", JSON_SCHEMA, "simulated", true,
                         "fit", fit_json(answer), "findings", "devices")),
          out);
}

static void render(const struct postmortem *report, FILE *out)
{
    const struct launch_summary *summary = report->summary;
    json_t *root = need(json_object());
    set(root, "schema", number(JSON_SCHEMA));
    set(root, "complete", json_boolean(summary->is_complete));
    set(root, "outcome", json_string(outcome_names[report->outcome]));
    set(root, "may_be_running", json_boolean(summary->may_be_running));
    set(root, "simulated", json_boolean(report->is_simulated));
    set(root, "fit", report->fit ? fit_json(report->fit) : json_null());
    add_launch(root, report);
    add_setup(root, &report->setup);
    set(root, "model",
        *report->model.path
            ? json_pack("{s:s, s:o, s:b}", "path", report->model.path, "weight_bytes",
                        number_if(report->model.weight_bytes, report->model.weight_bytes),
                        "size_is_estimate", report->model.is_estimate)
            : json_null());
    add_failures(root, report);

    json_t *array = add_array(root, "findings");
    FOR_EACH (finding, report->findings)
        fill_finding(add_object(array), finding);
    array = add_array(root, "devices");
    for (size_t i = 0; i < summary->gpus.count; i++)
        fill_device(add_object(array), report->gpus[i], report->holder_limit);
    add_hosts(root, &report->hosts);
    array = add_array(root, "processes");
    FOR_EACH (process, summary->replay->processes)
        fill_process(add_object(array), summary, process);
    array = add_array(root, "marks");
    FOR_EACH (mark, summary->marks) {
        json_t *row = add_object(array);
        set(row, "name", json_string(mark->name));
        set(row, "time", json_string(time_iso(mark->time_us)));
        set(row, "pid", number(mark->pid));
        set(row, "used_bytes", number(mark->used_bytes));
    }
    add_texts(root, "notes", report->notes);

    print(root, out);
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
    print(root, out);
}

const struct output_format json_format = {"json",
                                          "*.json",
                                          .is_private = true,
                                          .render = render,
                                          .render_answer = render_answer,
                                          .render_comparison = render_comparison};
