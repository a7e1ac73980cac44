/* Merges the traces of a launch. */
#include "analyzer/replay/replay.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/progress.h"
#include "analyzer/base/times.h"
#include "analyzer/replay/weight_matcher.h"
#include "common/base/text.h"
#include "common/format/traits.h"

/* A killed process died within a tick of its last sign of life, which a busy machine stretches. */
enum {
    LINGER_US = SECOND_US,
    MAX_LIVE_ITEMS = 2 << 20,
    LOOK_STEPS = 4096,
};

__attribute__((noinline)) static void fetch(struct replay_process *process)
{
    const struct trace *trace = process->trace;
    process->has_next = trace_next(&process->reader, &process->next);
    uint64_t time_us = trace->header.start_time_us + process->reader.cursor.time_us;
    if (process->has_next) {
        process->next_time_us = time_us;
        return;
    }
    process->alive_us = trace->header.start_time_us + trace->header.alive_us;
    if (process->alive_us < time_us)
        process->alive_us = time_us;
    process->next_time_us =
        process->alive_us + (trace->header.ending & VLMT_EXITED ? 0 : LINGER_US);
    if (trace->is_running)
        process->next_time_us = process->alive_us = UINT64_MAX;
}

static void add_rules(struct replay_process *process, const char *text, size_t size)
{
    char error[RULES_ERROR_SIZE];
    if (text && !rules_add(process->rules, "its rules", text, size, error) &&
        !process->trace->damage)
        process->trace->damage = format("has rules that this vlmtrace cannot use (%s)", error);
}

static void add_own_rules(const struct replay *replay, struct replay_process *process)
{
    if (replay->rules_text)
        add_rules(process, replay->rules_text, strlen(replay->rules_text));
}

struct replay *replay_new(struct launch_files *launch)
{
    struct replay *replay = keep_zeroed(1, sizeof *replay);
    replay->rules_text = launch->rules_text;
    replay->alarm_us = UINT64_MAX;
    FOR_EACH (trace, launch->traces)
        LIST_ADD(replay->processes)->trace = trace;
    FOR_EACH (process, replay->processes) {
        process->index = (size_t)(process - replay->processes.items);
        process->host = process->name = process->command = process->python = process->tracer = "";
        process->rules = need(rules_new());
        process->ledger = need(ledger_new(process->rules));
        process->ledger->weight_matcher = weight_matcher_new(process->rules);
        process->ledger->match_weights = weight_matcher_next;
        add_own_rules(replay, process);
        trace_begin(&process->reader, process->trace);
        fetch(process);
    }
    return replay;
}

void replay_resume(struct replay *replay)
{
    FOR_EACH (process, replay->processes) {
        if (trace_is_live(process->trace)) {
            trace_resume(&process->reader);
            fetch(process);
        }
    }
}

void replay_free(struct replay *replay)
{
    progress_end();
    FOR_EACH (process, replay->processes) {
        trace_end(&process->reader);
        weight_matcher_free(process->ledger->weight_matcher);
        ledger_free(process->ledger);
        rules_free(process->rules);
    }
}

const char *replay_variable(const struct replay *replay, const char *name)
{
    size_t length = strlen(name);
    FOR_EACH (process, replay->processes)
        FOR_EACH (variable, process->variables)
            if (!strncmp(*variable, name, length) && (*variable)[length] == '=')
                return *variable + length + 1;
    return NULL;
}

bool replay_is_segment(const struct step *step)
{
    const struct record *record = step->record;
    const struct ledger *ledger = step->process->ledger;
    bool has_failed = record->type == VLMT_FAILURE;
    uint64_t memory = has_failed ? record->failure.memory : record->alloc.memory;
    if (memory == VLMT_TORCH || memory == VLMT_POOLED) /* the async backend has no segments */
        return false;
    uint32_t stack = (uint32_t)(has_failed ? record->failure.stack : record->alloc.stack);
    for (int depth = 0; stack && depth < 8; depth++) {
        const struct stack *node = catalog_stack(&ledger->catalog, stack);
        const char *file =
            catalog_string(&ledger->catalog, catalog_frame(&ledger->catalog, node->frame)->file);
        if (text_matches("*/libc10_cuda.so", file))
            return true;
        stack = node->caller;
    }
    /* Where no library says so, a process's tensors are taken to live in its blocks. */
    return ledger->counts.tensors && !step->process->has_real_torch;
}

__attribute__((noinline)) static const struct usage *sum_usage(struct replay_gpu *gpu)
{
    struct usage sum = {0};
    FOR_EACH (user, gpu->users) {
        if (user->process->is_gone)
            continue;
        const struct usage *usage = &user->process->ledger->devices[user->ordinal].usage;
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            sum.phase_bytes[phase] += usage->phase_bytes[phase];
        sum.cached_bytes += usage->cached_bytes;
        sum.held_bytes += usage->held_bytes;
        sum.managed_bytes += usage->managed_bytes;
        sum.tensor_bytes += usage->tensor_bytes;
    }
    gpu->sum = sum;
    return &gpu->sum;
}

const struct usage *replay_usage(struct replay_gpu *gpu)
{
    const struct gpu_user *first = gpu->users.items;
    return gpu->users.count == 1 && !first->process->is_gone
               ? &first->process->ledger->devices[first->ordinal].usage
               : sum_usage(gpu);
}

int replay_compare_gpus(const struct replay_gpu *a, const struct replay_gpu *b)
{
    int order = strcmp(a->host, b->host);
    if (!order)
        order = COMPARE(a->ordinal, b->ordinal);
    return order ? order : COMPARE(a->index, b->index);
}

static void retire(struct replay_process *process)
{
    process->is_gone = true;
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
        if (process->gpus[ordinal])
            process->gpus[ordinal]->context_changes++;
}

void replay_retire_the_ended(struct replay *replay)
{
    bool is_running = false;
    FOR_EACH (process, replay->processes)
        is_running |= process->trace->is_running;
    FOR_EACH (process, replay->processes)
        if (is_running && !process->trace->is_running && !process->is_gone)
            retire(process);
}

/* A GPU that has less in use than the launch holds shows that a lingering process has died. */
static void retire_the_dead(struct replay_gpu *gpu, uint64_t used_bytes, uint64_t time_us)
{
    FOR_EACH (user, gpu->users) {
        struct replay_process *process = user->process;
        if (process->has_next || process->is_gone || process->alive_us > time_us)
            continue;
        const struct usage *usage = replay_usage(gpu);
        if (usage->held_bytes - usage->managed_bytes > used_bytes)
            retire(process);
    }
}

/* Ordinals mean something only within a process, so they are the last resort. */
static struct replay_gpu *join_gpu(struct replay *replay, struct replay_process *process,
                                   uint32_t ordinal)
{
    const struct ledger *ledger = process->ledger;
    const struct ledger_device *device = &ledger->devices[ordinal];
    const char *uuid = catalog_string(&ledger->catalog, device->uuid);
    struct replay_gpu *gpu = NULL;
    FOR_EACH (known, replay->gpus) {
        bool is_taken = false; /* two devices of one process are never one GPU */
        FOR_EACH (user, (*known)->users)
            is_taken |= user->process == process;
        if (!gpu && !is_taken && !strcmp((*known)->host, process->host) &&
            !strcmp((*known)->uuid, uuid) && (*uuid || (*known)->ordinal == ordinal))
            gpu = *known;
    }
    if (!gpu) {
        gpu = keep_zeroed(1, sizeof *gpu);
        *gpu = (struct replay_gpu){
            .index = replay->gpus.count,
            .ordinal = ordinal,
            .host = process->host,
            .uuid = format("%s", uuid),
            .name = format("%s", catalog_string(&ledger->catalog, device->name)),
            .total_bytes = device->total_bytes,
        };
        *LIST_ADD(replay->gpus) = gpu;
    }
    *LIST_ADD(gpu->users) = (struct gpu_user){process, ordinal};
    return process->gpus[ordinal] = gpu;
}

static uint64_t device_named_by(const struct record *record)
{
    return record_has_flag(record->type, RECORD_USES_DEVICE) ? record_device(record)
                                                             : VLMT_MAX_DEVICES;
}

static void take_fact(struct replay_process *process, const struct record *record)
{
    const struct {
        const char *prefix, **value;
    } facts[] = {{"host=", &process->host},
                 {"name=", &process->name},
                 {"command=", &process->command},
                 {"python=", &process->python},
                 {"tracer=", &process->tracer}};
    const char *text = keep_clean(record->text, record->text_bytes);
    for (size_t i = 0; i < COUNT(facts); i++)
        if (!strncmp(text, facts[i].prefix, strlen(facts[i].prefix)))
            *facts[i].value = text + strlen(facts[i].prefix);
    *LIST_ADD(process->facts) = text;
    if (text_matches("env=*=*", text))
        *LIST_ADD(process->variables) = text + strlen("env=");
    if (text_matches("package=* *", text))
        *LIST_ADD(process->packages) = text + strlen("package=");
    if (text_matches("model.*=*|projector.*=*|config=*", text))
        *LIST_ADD(process->inputs) = text;
    process->has_real_torch |= text_matches("package=torch *", text);
}

static void apply(struct replay *replay, struct step *step)
{
    struct replay_process *process = step->process;
    const struct record *record = step->record;
    process->ledger->now.step = step->number;
    process->ledger->now.time_us = step->time_us;
    ledger_apply(process->ledger, record, step->thread);

    uint64_t ordinal = device_named_by(record);
    if (ordinal < VLMT_MAX_DEVICES)
        step->gpu = process->gpus[ordinal] ? process->gpus[ordinal]
                                           : join_gpu(replay, process, (uint32_t)ordinal);
    struct replay_gpu *gpu = step->gpu;

    if (record->type == VLMT_TENSOR_FREE ||
        (record->type == VLMT_TENSOR && gpu && gpu->users.count == 1)) {
        return;
    }
    if (record->type == VLMT_INFO) {
        take_fact(process, record);
    } else if (record->type == VLMT_RULES) {
        *LIST_ADD(process->rules_texts) =
            format("%.*s", (int)record->text_bytes, record->text ? record->text : "");
        add_rules(process, record->text, record->text_bytes);
        add_own_rules(replay, process);
    } else if (record->type == VLMT_CHECKPOINT) {
        weight_matcher_see(process->ledger->weight_matcher, record);
    } else if (record->type == VLMT_STATE_END) {
        for (int i = 0; i < VLMT_MAX_DEVICES; i++)
            if (process->gpus[i])
                process->gpus[i]->context_changes++;
    } else if (record_has_flag(record->type, RECORD_IS_SAMPLE)) {
        host_samples_see(&process->host_samples, &process->ledger->catalog, record, step->time_us);
    } else if (record->type == VLMT_CONTEXT_END) {
        for (int i = 0; i < VLMT_MAX_DEVICES; i++)
            if (process->gpus[i] && (record->context.id || record->context.device == (uint64_t)i))
                process->gpus[i]->context_changes++;
    } else if (gpu && record->type == VLMT_CONTEXT) {
        gpu->context_changes++;
    } else if (gpu && record_is_reading(record)) {
        gpu->total_bytes = record->reading.total_bytes;
        retire_the_dead(gpu, gpu->total_bytes - record->reading.free_bytes, step->time_us);
    } else if (gpu && gpu->users.count > 1 && gpu->total_bytes) {
        retire_the_dead(gpu, gpu->total_bytes, step->time_us);
    }
}

/* Picks the process whose turn it is, and for how long. A process's end is its last turn. */
static void choose(struct replay *replay)
{
    replay->current = NULL;
    replay->current_until_us = UINT64_MAX;
    bool has_records = false;
    FOR_EACH (process, replay->processes) {
        if (process->is_gone)
            continue;
        has_records |= process->has_next;
        struct replay_process *later = process;
        if (!replay->current || process->next_time_us < replay->current->next_time_us ||
            (process->next_time_us == replay->current->next_time_us &&
             !replay->current->has_next)) {
            later = replay->current;
            replay->current = process;
        }
        if (later && later->next_time_us < replay->current_until_us)
            replay->current_until_us = later->next_time_us;
    }
    if (!has_records)
        replay->current = NULL;
}

static void look_around(const struct replay *replay, struct replay_process *current)
{
    if (ledger_item_count(current->ledger) > MAX_LIVE_ITEMS)
        trace_refuse(&current->reader, "over 2,097,152 live allocations");
    uint64_t done_bytes = 0, all_bytes = 0;
    FOR_EACH (process, replay->processes) {
        done_bytes += process->reader.offset;
        all_bytes += process->trace->header.chunks_end;
    }
    progress_show(done_bytes, all_bytes);
}

static void pass_time(struct replay *replay, uint64_t time_us)
{
    if (time_us >= replay->alarm_us && replay->alarm)
        replay->alarm_us = replay->alarm(replay->alarm_argument, time_us);
    keep_larger(&replay->time_us, time_us);
}

/* `process` has fetched its next record, or is NULL. */
__attribute__((noinline)) static bool take_turn(struct replay *replay,
                                                struct replay_process *process, struct step *step)
{
    if (!process || !process->has_next || process->next_time_us > replay->current_until_us) {
        for (choose(replay); replay->current && !replay->current->has_next; choose(replay)) {
            pass_time(replay, replay->current->next_time_us);
            retire(replay->current);
        }
        if (!(process = replay->current)) {
            progress_end();
            return false;
        }
    }
    pass_time(replay, process->next_time_us);
    *step = (struct step){.number = ++replay->steps,
                          .time_us = process->next_time_us,
                          .thread = process->reader.cursor.thread,
                          .process = process,
                          .record = &process->next};
    apply(replay, step);
    if (step->number % LOOK_STEPS == 0)
        look_around(replay, process);
    return true;
}

/* A tensor's record leaves the time and the thread as they were, so most of the step stands. */
__attribute__((flatten)) bool replay_step(struct replay *replay, struct step *step)
{
    struct replay_process *process = replay->current;
    if (!process || !record_next_tensor(&process->reader.cursor, &process->next)) {
        if (process)
            fetch(process);
        return take_turn(replay, process, step);
    }
    const struct record *record = &process->next;
    uint64_t number = process->ledger->now.step = replay->steps + 1;
    struct replay_gpu *gpu = record->type == VLMT_TENSOR && record->tensor.device < VLMT_MAX_DEVICES
                                 ? process->gpus[record->tensor.device]
                                 : NULL;
    if ((record->type == VLMT_TENSOR && (!gpu || gpu->users.count > 1)) ||
        number % LOOK_STEPS == 0 || !ledger_try_tensor(process->ledger, record))
        return take_turn(replay, process, step);
    step->number = replay->steps = number;
    step->gpu = gpu;
    return true;
}
