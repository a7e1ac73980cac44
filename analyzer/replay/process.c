/* Keeps a process's reader, rules and ledger together. */
#include "analyzer/replay/process.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/kept_hash.h"
#include "analyzer/base/times.h"
#include "analyzer/replay/weight_matcher.h"
#include "common/base/text.h"
#include "common/format/traits.h"

/* A killed process died within a tick of its last sign of life, which a busy machine stretches. */
enum {
    LINGER_US = SECOND_US
};

struct package_name {
    UT_hash_handle hh;
};

void process_fetch(struct replay_process *process)
{
    const struct trace *trace = process->trace;
    process->reader.wants_events = process->wants_events;
    process->has_next = trace_next(&process->reader, &process->next);
    uint64_t time_us = trace->header.start_time_us + process->reader.cursor.time_us;
    if (process->has_next) {
        process->next_time_us = time_us;
        return;
    }
    process->alive_us = larger(trace->header.start_time_us + trace->header.alive_us, time_us);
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

static void add_first_rules(struct replay_process *process)
{
    if (process->first_rules)
        add_rules(process, process->first_rules, strlen(process->first_rules));
}

void process_open(struct replay_process *process, struct trace *trace, const char *first_rules)
{
    process->trace = trace;
    process->first_rules = first_rules;
    process->host = process->name = process->command = process->python = process->tracer = "";
    process->rules = need(rules_new());
    process->ledger = need(ledger_new(process->rules));
    process->ledger->weight_matcher = weight_matcher_new(process->rules);
    process->ledger->match_weights = weight_matcher_next;
    add_first_rules(process);
    trace_begin(&process->reader, trace);
    process_fetch(process);
}

void process_close(struct replay_process *process)
{
    trace_end(&process->reader);
    weight_matcher_free(process->ledger->weight_matcher);
    ledger_free(process->ledger);
    rules_free(process->rules);
}

/* All but what ties it to its own replay, so that no text is left behind. */
void process_adopt(struct replay_process *process, struct replay_process *repeat)
{
    struct replay_process old = *process;
    *process = *repeat;
    process->reader = old.reader;
    memcpy(process->gpus, old.gpus, sizeof old.gpus);
    repeat->ledger = old.ledger;
    repeat->rules = old.rules;
}

bool process_has_package(const struct replay_process *process, const char *name)
{
    const struct package_name *found;
    HASH_FIND_STR(process->package_names, name, found);
    return found;
}

static void add_package(struct replay_process *process, const char *package)
{
    struct package_name *name = keep_zeroed(1, sizeof *name);
    HASH_ADD_KEYPTR(hh, process->package_names, package, strcspn(package, " "), name);
    *LIST_ADD(process->packages) = package;
}

static void add_fact(struct replay_process *process, const struct record *record)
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
        add_package(process, text + strlen("package="));
    if (text_matches("model.*=*|projector.*=*|config=*", text))
        *LIST_ADD(process->inputs) = text;
}

/* What goes wrong in the clean-up after a refusal is of no interest. */
static void see_raise(struct replay_process *process, const struct record *record)
{
    enum refusal refusal = record->raise.refusal < REFUSAL_COUNT ? record->raise.refusal : 0;
    if (refusal || !process->raised.refusal)
        process->raised = (struct raised){process->next_time_us, (uint32_t)record->raise.class_name,
                                          (uint32_t)record->raise.stack, refusal};
}

__attribute__((noinline)) void process_learn(struct replay_process *process)
{
    const struct record *record = &process->next;
    if (record->type == VLMT_INFO) {
        add_fact(process, record);
    } else if (record->type == VLMT_RULES) {
        *LIST_ADD(process->rules_texts) =
            format("%.*s", (int)record->text_bytes, record->text ? record->text : "");
        add_rules(process, record->text, record->text_bytes);
        add_first_rules(process);
    } else if (record->type == VLMT_CHECKPOINT) {
        weight_matcher_see(process->ledger->weight_matcher, record);
    } else if (record->type == VLMT_OPTIMIZER) {
        process->has_optimizer = true;
    } else if (record->type == VLMT_RAISE) {
        see_raise(process, record);
    } else if (record->type == VLMT_PASS || record->type == VLMT_LOAD) {
        process->raised = (struct raised){0};
    } else if (record_is_out_of_memory(record)) {
        process->has_run_out = true;
    } else if (record_has_flag(record->type, RECORD_IS_SAMPLE)) {
        host_samples_see(&process->host_samples, process->ledger, record, process->next_time_us);
    }
}

void process_watch(struct replay_process *process,
                   void (*see)(const struct holding *holding, int sign, void *watcher),
                   void *watcher)
{
    struct ledger_watch *watch = keep_zeroed(1, sizeof *watch);
    *watch = (struct ledger_watch){see, watcher, process->ledger->watches};
    process->ledger->watches = watch;
}
