/* Merges the traces of a launch. */
#include "analyzer/replay/replay.h"

#include <string.h>

#include "analyzer/base/progress.h"
#include "analyzer/replay/skipping.h"
#include "common/format/traits.h"

enum {
    MAX_LIVE_ITEMS = 2 << 20,
    LOOK_STEPS = 4096,
};

struct player {
    struct replay *replay;
    struct audience audience;
    struct step step;  /* the latest; its process is the one whose turn it is, or NULL */
    uint64_t until_us; /* when that turn ends */
};

struct replay *replay_new(struct launch_files *launch)
{
    struct replay *replay = keep_zeroed(1, sizeof *replay);
    replay->launch = launch;
    replay->processes.count = launch->traces.count;
    replay->processes.items = keep_zeroed(launch->traces.count, sizeof(struct replay_process));
    FOR_EACH (process, replay->processes) {
        process->index = (size_t)(process - replay->processes.items);
        process->original = process;
        process_open(process, &launch->traces.items[process->index], launch->rules_text);
    }
    return replay;
}

void replay_free(struct replay *replay)
{
    FOR_EACH (process, replay->processes)
        process_close(process);
}

void replay_resume(struct replay *replay)
{
    FOR_EACH (process, replay->processes) {
        if (trace_is_live(process->trace)) {
            trace_resume(&process->reader);
            process_fetch(process);
        }
    }
}

void replay_drop_the_ended(struct replay *replay, bool drops_the_last)
{
    bool is_running = drops_the_last;
    FOR_EACH (process, replay->processes)
        is_running |= process->trace->is_running;
    FOR_EACH (process, replay->processes)
        if (is_running && !process->trace->is_running && !process->is_gone)
            gpus_leave(process);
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

/* Returns the process whose turn it is, and sets how long that lasts. A process's death is its last
 * turn. Returns NULL once no record is left. */
static struct replay_process *choose(struct player *player)
{
    struct replay_process *first = NULL;
    bool has_records = false;
    player->until_us = UINT64_MAX;
    FOR_EACH (process, player->replay->processes) {
        if (process->is_gone)
            continue;
        has_records |= process->has_next;
        struct replay_process *later = process;
        if (!first || process->next_time_us < first->next_time_us ||
            (process->next_time_us == first->next_time_us && !first->has_next)) {
            later = first;
            first = process;
        }
        if (later && later->next_time_us < player->until_us)
            player->until_us = later->next_time_us;
    }
    return has_records ? first : NULL;
}

static void pass_time(struct player *player, uint64_t time_us)
{
    if (time_us >= player->audience.alarm_us)
        audience_wake(&player->audience, time_us);
    keep_larger(&player->replay->time_us, time_us);
}

static void note_last_step(const struct step *step)
{
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++) {
        struct replay_gpu *gpu = step->process->gpus[ordinal];
        if (gpu)
            gpu->last = (struct instant){step->number, step->time_us, gpu_usage(gpu)->held_bytes};
    }
}

static void let_die(struct player *player, struct replay_process *process)
{
    pass_time(player, process->next_time_us);
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
        if (process->gpus[ordinal] && process->ledger->devices[ordinal].usage.held_bytes)
            process->gpus[ordinal]->death_step = player->replay->steps;
    gpus_leave(process);
    ledger_drop_tensors(process->ledger);
}

/* Returns the process that has the next record, or NULL. */
static struct replay_process *next_process(struct player *player)
{
    struct replay_process *process = player->step.process;
    if (process && process->has_next && process->next_time_us <= player->until_us)
        return process;
    if (process && !process->has_next)
        note_last_step(&player->step);
    while ((process = choose(player)) && !process->has_next)
        let_die(player, process);
    return process;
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

static struct replay_gpu *gpu_named(struct replay *replay, struct replay_process *process)
{
    const struct record *record = &process->next;
    uint64_t ordinal = record_device(record);
    if (!record_has_flag(record->type, RECORD_USES_DEVICE) || ordinal >= VLMT_MAX_DEVICES)
        return NULL;
    return process->gpus[ordinal] ? process->gpus[ordinal]
                                  : gpu_join(&replay->gpus, process, (uint32_t)ordinal);
}

static enum interest interest_in(enum vlmt_record_type type)
{
    return type == VLMT_TENSOR || type == VLMT_ALLOC       ? SEES_ALLOCATIONS
           : type == VLMT_TENSOR_FREE || type == VLMT_FREE ? SEES_FREES
                                                           : SEES_THE_REST;
}

/* Plays the record that `process` has read. */
__attribute__((flatten)) static void play_record(struct player *player,
                                                 struct replay_process *process)
{
    struct replay *replay = player->replay;
    const struct record *record = &process->next;
    struct step *step = &player->step;
    pass_time(player, process->next_time_us);
    keep_larger(&replay->record_us, process->next_time_us);
    process->ledger->now.step = ++replay->steps;
    process->ledger->now.time_us = process->next_time_us;
    enum interest interest = interest_in(record->type);
    if (interest == SEES_THE_REST)
        replay->has_skipped_too_much |= !skipping_before(process, replay->steps);
    ledger_apply(process->ledger, record, process->reader.cursor.thread);

    struct replay_gpu *gpu = gpu_named(replay, process);
    if (interest == SEES_THE_REST)
        process_learn(process);
    if (interest != SEES_FREES)
        gpu_learn(gpu, process);
    if (replay->steps % LOOK_STEPS == 0)
        look_around(replay, process);

    *step = (struct step){.number = replay->steps,
                          .time_us = process->next_time_us,
                          .thread = process->reader.cursor.thread,
                          .process = process,
                          .record = record,
                          .gpu = gpu,
                          .usage = gpu ? gpu_usage(gpu) : NULL};
    audience_show(&player->audience, interest, step);
    if (!process->last_event_us || !record_outlasts_thinning(record))
        process->last_event_us = step->time_us;
    if (step->number >= player->audience.due_step)
        audience_reach(&player->audience, step);
    if (process->skipped)
        skipping_after(process);
}

/* The same for the records that follow, while they are usual tensors and their frees. Those leave
 * the time and the thread as they were, so most of the step stands. Returns whether it has read a
 * record that it left unplayed. */
__attribute__((flatten, noinline)) static bool play_tensors(struct player *player)
{
    struct step *step = &player->step;
    struct replay_process *process = step->process;
    struct ledger *ledger = process->ledger;
    const struct record *record = &process->next;
    while (record_next_tensor(&process->reader.cursor, &process->next)) {
        uint64_t number = ledger->now.step = step->number + 1;
        if (number % LOOK_STEPS == 0 || number >= player->audience.due_step)
            return true;
        if (record->type == VLMT_TENSOR_FREE) {
            if (!ledger_try_tensor(ledger, record))
                return true;
            step->number = player->replay->steps = number;
            step->gpu = NULL;
            audience_show(&player->audience, SEES_FREES, step);
            continue;
        }
        uint64_t ordinal = record->tensor.device;
        struct replay_gpu *gpu = ordinal < VLMT_MAX_DEVICES ? process->gpus[ordinal] : NULL;
        if (!gpu || gpu->living.count > 1 || !ledger_try_tensor(ledger, record))
            return true;
        step->number = player->replay->steps = number;
        step->gpu = gpu;
        step->usage = &ledger->devices[ordinal].usage;
        audience_show(&player->audience, SEES_ALLOCATIONS, step);
    }
    return false;
}

static void play(struct replay *replay, observer_list observers, bool plays_to_end)
{
    struct player player = {.replay = replay};
    audience_begin(&player.audience, replay, observers);
    for (struct replay_process *process;
         (player.audience.due_step || audience_gather(&player.audience) || plays_to_end) &&
         (process = next_process(&player));) {
        play_record(&player, process);
        uint64_t played = replay->steps;
        if (!play_tensors(&player))
            process_fetch(process);
        if (replay->steps != played)
            process->last_event_us = player.step.time_us;
    }
    progress_end();
    audience_end(&player.audience);
}

void replay_play(struct replay *replay, observer_list observers)
{
    play(replay, observers, false);
}

static struct replay *new_repeat(const struct replay *first, struct launch_files *launch)
{
    struct replay *replay = replay_new(launch);
    FOR_EACH (process, replay->processes) {
        process->original = &first->processes.items[process->index];
        process->reader.stretches = process->original->reader.stretches;
    }
    return replay;
}

void replay_repeat(const struct replay *first, observer_list observers)
{
    struct replay *replay = new_repeat(first, first->launch);
    replay_play(replay, observers);
    replay_free(replay);
}

/* A record that the view drops is still a step, which does nothing. */
static bool filter_in_step(void *argument, struct record *record)
{
    const struct trace *trace = argument;
    if (trace->filter && !trace->filter(trace->filter_argument, record))
        *record = (struct record){.type = VLMT_TICK};
    return true;
}

void replay_repeat_in_view(struct replay *first, const struct launch_files *view,
                           observer_list observers)
{
    struct launch_files *launch = first->launch = keep_zeroed(1, sizeof *launch);
    *launch = *view;
    memset(&launch->traces, 0, sizeof launch->traces);
    FOR_EACH (trace, view->traces) {
        struct trace *in_step = LIST_ADD(launch->traces);
        *in_step = *trace;
        in_step->filter = filter_in_step;
        in_step->filter_argument = trace;
    }

    struct replay *replay = new_repeat(first, launch);
    play(replay, observers, true);
    FOR_EACH (process, first->processes)
        process_adopt(process, &replay->processes.items[process->index]);
    for (size_t i = 0; i < first->gpus.count; i++) {
        const struct replay_gpu *seen = i < replay->gpus.count ? replay->gpus.items[i] : NULL;
        first->gpus.items[i]->host = seen ? seen->host : "";
        first->gpus.items[i]->uuid = seen ? seen->uuid : "";
        first->gpus.items[i]->name = seen ? seen->name : "";
    }
    replay_free(replay);
}
