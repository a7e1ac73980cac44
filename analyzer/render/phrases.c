/* Words a post-mortem. */
#include "analyzer/render/phrases.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/diagnose/input_words.h"

const char *phrase_since_start(const struct postmortem *report, uint64_t time_us)
{
    return time_span(less_by(time_us, report->summary->launch->start_us));
}

static const char *gpu_number(const struct replay *replay, const struct replay_gpu *gpu)
{
    bool has_hosts = false;
    FOR_EACH (other, replay->gpus)
        has_hosts |= strcmp((*other)->host, gpu->host) != 0;
    return format("GPU %u%s%s", gpu->ordinal, has_hosts ? " of " : "", has_hosts ? gpu->host : "");
}

static bool needs_uuid(const struct replay *replay, const struct replay_gpu *gpu)
{
    FOR_EACH (other, replay->gpus)
        if (*other != gpu && (*other)->ordinal == gpu->ordinal &&
            !strcmp((*other)->host, gpu->host))
            return *gpu->uuid;
    return false;
}

static const char *short_uuid(const struct replay_gpu *gpu)
{
    return keep_clean(gpu->uuid, strnlen(gpu->uuid, 12));
}

const char *phrase_gpu_name(const struct replay *replay, const struct replay_gpu *gpu)
{
    const char *number = gpu_number(replay, gpu);
    return needs_uuid(replay, gpu) ? format("%s (%s)", number, short_uuid(gpu)) : number;
}

const char *phrase_gpu(const struct postmortem *report, const struct gpu_snapshot *snapshot)
{
    const struct replay *replay = report->summary->replay;
    const struct replay_gpu *gpu = snapshot->gpu;
    return format("%s (%s%s%s%s%s)", gpu_number(replay, gpu), gpu->name, *gpu->name ? ", " : "",
                  snapshot->is_total_known ? BYTES(snapshot->total_bytes) : "size unknown",
                  gpu->is_integrated ? " shared with the host" : "",
                  needs_uuid(replay, gpu) ? format(", %s", short_uuid(gpu)) : "");
}

const char *phrase_moment(const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    static const char *const moments[] = {[AT_FAILURE] = "at the failure, ",
                                          [AT_PEAK] = "at its peak, ",
                                          [AT_END] = "at the end, ",
                                          [AT_TIME] = ""};
    return format("%s%s in", moments[report->moment], phrase_since_start(report, gpu->time_us));
}

static void tell_failure(text_list *lines, const struct postmortem *report)
{
    const struct failure *failure = report->failure;
    const struct gpu_snapshot *gpu = report->failure_gpu;
    bool is_on_host = memory_is_on_host(failure->memory);
    const char *stage = stage_titles[failure->label.stage];
    *LIST_ADD(*lines) =
        format("Out of %s%s%s, at %s (%s in).",
               is_on_host ? "pinned host memory" : format("memory on %s", phrase_gpu(report, gpu)),
               *stage ? " " : "", stage, time_readable(failure->time_us),
               phrase_since_start(report, failure->time_us));

    char phrase[32];
    const char *call = catalog_string(&failure->process->ledger->catalog, failure->call);
    /* With a limit in the way, what was usable is nothing, and the cause says why. */
    bool is_kept_back =
        report->usable_bytes < gpu->free_bytes && report->setup.engine &&
        report->setup.engine->reserve_mib &&
        report->usable_bytes + report->setup.engine->reserve_mib * MIB >= gpu->free_bytes;
    uint64_t had_bytes = is_kept_back ? report->usable_bytes : gpu->free_bytes;
    const char *need = failure->bytes
                           ? format("needed %s more%s", BYTES_BESIDE(failure->bytes, had_bytes),
                                    phase_phrase(failure->label.phase, phrase))
                           : format("failed in %s", call);
    const char *had =
        !gpu->is_free_measured || is_on_host ? ""
        : is_kept_back                       ? format(", and had %s: %s keeps the last %s back",
                                                      BYTES_BESIDE(had_bytes, failure->bytes), report->setup.engine->name,
                                                      BYTES(report->setup.engine->reserve_mib * MIB))
                                             : format(", and %s was free",
                                had_bytes ? BYTES_BESIDE(had_bytes, failure->bytes) : "nothing");
    *LIST_ADD(*lines) = format("%s %s%s.", process_title(failure->process), need, had);
    if (report->input.is_observed)
        *LIST_ADD(*lines) = input_sentences(&report->input, &report->largest_input,
                                            stage_is_start_up(failure->label.stage));
}

static void tell_ending(text_list *lines, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    const char *after = phrase_since_start(report, summary->end_us), *ending;
    if (report->outcome == OUTCOME_REFUSED)
        ending = format("The engine gave up over memory while starting, after %s.", after);
    else if (summary->outcome == OUTCOME_RUNNING)
        ending = format("Still running, %s in.", after);
    else if (summary->signal)
        ending = format("Killed by signal %d (%s) after %s.", summary->signal,
                        strsignal(summary->signal), after);
    else if (summary->outcome == OUTCOME_KILLED && summary->may_be_running)
        ending = format("The trace stops after %s. Either it is a copy, made while the program was "
                        "still running, or the program was killed or crashed.",
                        after);
    else if (summary->outcome == OUTCOME_KILLED)
        ending = format("A process was killed, or crashed, after %s.", after);
    else if (summary->outcome == OUTCOME_FAILED)
        ending = format("Exited with status %d after %s.", summary->exit_status, after);
    else
        ending = format("Exited normally after %s.", after);

    const char *verdict = failures_recovered(&summary->failures) ? ""
                          : summary->is_complete
                              ? " No allocation failed."
                              : " No failed allocation is in what could be read.";
    *LIST_ADD(*lines) = format("%s%s", ending, verdict);
}

static void tell_headroom(text_list *lines, const struct postmortem *report)
{
    const struct headroom *headroom = &report->outlook.headroom;
    const struct replay *replay = report->summary->replay;
    if (!headroom->gpu)
        return;
    /* With no input to measure it by, it could be taken for what the passes leave. */
    const char *rest =
        !headroom->largest.kind && headroom->least_bytes < headroom->bytes / 20 * 19
            ? format(" between passes, and %s in the largest",
                     headroom->least_bytes < MIB ? "nothing" : BYTES(headroom->least_bytes))
            : headroom_enough_for(headroom);
    *LIST_ADD(*lines) =
        format("%s %s %s to spare%s.",
               replay->gpus.count > 1 ? phrase_gpu_name(replay, headroom->gpu) : "It",
               report->summary->outcome == OUTCOME_RUNNING ? "has" : "had",
               headroom->bytes < MIB ? "nothing" : BYTES(headroom->bytes), rest);
    if (headroom_warning(headroom))
        *LIST_ADD(*lines) = headroom_warning(headroom);
}

text_list phrase_verdict(const struct postmortem *report)
{
    text_list lines = {0};
    if (report->fit)
        FOR_EACH (sentence, report->fit->sentences)
            *LIST_ADD(lines) = *sentence;
    if (!report->fit || report->fit->verdict == VERDICT_DOES_NOT_FIT)
        (report->failure ? tell_failure : tell_ending)(&lines, report);
    if (!report->fit)
        tell_headroom(&lines, report);
    if (report->is_simulated &&
        (report->fit || !report->focus || !text_matches("Simulated *", report->focus->gpu->name)))
        *LIST_ADD(lines) = "This was a simulation, on no real GPU.";
    if (!report->summary->is_complete)
        *LIST_ADD(lines) = "The trace is incomplete, so figures may be wrong. See the notes below.";
    return lines;
}

const char *phrase_finding_kind(const struct postmortem *report, const struct finding *finding)
{
    return !report->has_cause ? "Note" : finding == report->findings.items ? "Cause" : "Also";
}

const char *phrase_holder(const struct gpu_snapshot *gpu, const struct holder *holder)
{
    return format("%s, %llu allocation%s%s", phase_titles[holder->label.phase],
                  (unsigned long long)holder->count, holder->count == 1 ? "" : "s",
                  gpu->process_count > 1 ? format(", %s", process_title(holder->process)) : "");
}

const char *phrase_neighbour(const struct neighbour *other)
{
    return format("%s (pid %u)%s", *other->name ? other->name : "a process", other->pid,
                  other->bytes ? format(", %s", BYTES(other->bytes)) : "");
}

const char *phrase_process(const struct launch_summary *summary,
                           const struct replay_process *process)
{
    const struct trace *trace = process->trace;
    enum outcome outcome = summary_process_outcome(summary, trace);
    return format("%s: peak %s; %s", process_title(process),
                  BYTES(process->ledger->counts.peak_bytes),
                  outcome == OUTCOME_RUNNING ? "running"
                  : outcome == OUTCOME_KILLED && summary->may_be_running && trace->may_be_running
                      ? "running when this was copied, or killed"
                  : summary_was_stopped_by_parent(summary, trace) ? "stopped by its parent"
                  : outcome == OUTCOME_KILLED                     ? "killed or crashed"
                  : trace->has_execed                             ? "became another program"
                                      : format("exit status %d", trace->header.exit_status));
}

const char *phrase_setting(const struct launch_setting *setting)
{
    return format("%s%s%s (%s %s)", setting->name, *setting->value ? " " : "", setting->value,
                  source_names[setting->source], setting->where);
}

const char *phrase_model(const struct model *model)
{
    return model->weight_bytes ? format("%s, %s%s", model->path, model->is_estimate ? "about " : "",
                                        BYTES(model->weight_bytes))
                               : model->path;
}

const char *phrase_host(const struct host *host)
{
    const struct host_memory *memory = &host->memory;
    const char *group = memory->limit_bytes
                            ? format("; its control group used %s of %s",
                                     BYTES(memory->group_bytes), BYTES(memory->limit_bytes))
                            : "";
    return memory->total_bytes
               ? format("%s: %s of %s available%s", host->name, BYTES(memory->available_bytes),
                        BYTES(memory->total_bytes), group)
               : host->name;
}

const char *phrase_unused_gpu(const struct unused_gpu *unused)
{
    return format("GPU %u (%s, %s) was visible but unused%s", unused->ordinal, unused->gpu.name,
                  BYTES(unused->gpu.total_bytes),
                  unused->gpu.is_free_known ? format("; %s free", BYTES(unused->gpu.free_bytes))
                                            : "");
}

const char *phrase_side(const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    return format("%s, %s: %s; shown at its %s%s", summary->launch->id,
                  time_readable(summary->launch->start_us), outcome_names[report->outcome],
                  moment_names[report->moment],
                  summary->is_complete ? "" : ". The trace is incomplete, so figures may be wrong");
}

const char *phrase_change(const struct size_change *change)
{
    int64_t bytes = size_change_bytes(change);
    return size_change_is_notable(change)
               ? format("%c%s", bytes < 0 ? '-' : '+', BYTES((uint64_t)llabs(bytes)))
               : "";
}
