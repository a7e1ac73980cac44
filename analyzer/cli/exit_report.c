/* Reads a launch that has ended, for stderr and for a container's termination log. */
#include "analyzer/cli/exit_report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "analyzer/base/progress.h"
#include "analyzer/cli/triage.h"
#include "analyzer/launcher/child.h"
#include "analyzer/read/signs.h"
#include "analyzer/render/formats.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/terminal.h"
#include "common/settings/settings.h"

#define NO_TRACE "left no trace: it did not use CUDA, or could not be traced"

enum {
    MAX_LOG_BYTES = 4000, /* Kubernetes keeps the last 4,096 */
};

static const char *report_command_line(const char *folder, const char *id)
{
    return format("vlmtrace report %s --launch %s", (char *)keep(text_shell_quote(folder)),
                  (char *)keep(text_shell_quote(id)));
}

static text_list brief(const struct postmortem *report, const char *folder)
{
    text_list lines = phrase_verdict(report);
    const struct finding *lead = report->has_cause ? report->findings.items : NULL;
    if (!report->summary->is_complete)
        lines.items[lines.count - 1] = "The trace is incomplete.";
    if (lead)
        *LIST_ADD(lines) = format("Cause: %s [%s]", lead->summary, lead->id);
    if (lead && lead->fixes.count)
        *LIST_ADD(lines) = format("Try: %s", lead->fixes.items[0].text);
    *LIST_ADD(lines) = format("More: %s", report_command_line(folder, report->summary->launch->id));
    return lines;
}

void exit_report_previous(void *argument)
{
    const struct run *run = argument;
    struct launch_files *launch = launches_scan_for_latest_ended(run->folder);
    if (!launch)
        return;
    progress_hide();
    enum ending ending = triage_ending(launch);
    bool has_failed = ending == ENDING_KILLED || ending == ENDING_FAILED;
    if (!signs_is_short(launch))
        supervise_go_on();
    if (!has_failed && !signs_ends_near_failure(launch))
        return;
    const struct postmortem *report = postmortem_of(launch_load(launch), NULL);
    if (!has_failed && !report->has_cause)
        return;
    text_list lines = brief(report, run->folder);
    warn("the previous launch with a trace in this folder ended badly:");
    FOR_EACH (line, lines)
        warn("  %s", *line);
}

static void write_log(text_list lines)
{
    const char *path = setting_text(SETTING_TERMINATION_LOG), *text = "";
    if (!path)
        return;
    FOR_EACH (line, lines)
        text = format("%s%s\n", text,
                      clip(keep_clean(*line, strlen(*line)), MAX_LOG_BYTES / lines.count - 1));
    FILE *out = fopen(path, "we");
    if (!out || (fputs(text, out) < 0) | fclose(out))
        warn("cannot write the termination log %s: %s", path, strerror(errno));
}

/* The post-mortem knows the status even if the disk is full. */
static void note(const struct run *run, struct launch_files *launch, struct launch_status status)
{
    snprintf(status.id, sizeof status.id, "%s", launch->id);
    launch_write_status(run->folder, &status);
    launch_add_status(launch, &status);
}

/* A script's ending tells of its last engine's only where that has left no word of its own. A shell
 * gives a signal as 128 + N. */
static void note_inner_ending(const struct run *run, struct launch_files *launch,
                              struct launch_status status)
{
    if (status.exit_status > 128 && status.exit_status < 128 + NSIG) {
        status.signal = status.exit_status - 128;
        status.exit_status = 0;
    }
    if (status.signal && !signs_has_root_ending(launch) && !launch_is_running(launch))
        note(run, launch, status);
}

/* Returns the launches that left a trace. No hook sees a signal, or the exit of a Go program, which
 * leaves without libc. */
static struct launches note_ending(const struct run *run, struct launch_status status)
{
    struct launches launches = launches_scan_for_id(run->folder, run->id);
    FOR_EACH (launch, launches.all) {
        bool is_own = !strcmp(launch->id, run->id);
        if (is_own && (status.signal || status.was_stopped || !signs_has_root_ending(launch)))
            note(run, launch, status);
        else if (!is_own && launch == launches.all.items)
            note_inner_ending(run, launch, status);
    }
    return launches;
}

static void tell_of_untraced(const struct run *run, struct launch_status status)
{
    text_list lines = {0};
    *LIST_ADD(lines) = format("%s %s %d, and " NO_TRACE ".", run->program,
                              status.signal ? "was killed by signal" : "exited with status",
                              status.signal ? status.signal : status.exit_status);
    if (run->end.wait_status)
        write_log(lines);
    if (!run->is_quiet && status.exit_status != EXIT_NOT_FOUND &&
        status.exit_status != EXIT_NOT_EXECUTABLE)
        warn("%s " NO_TRACE, run->program);
}

/* A script that ends well may have killed its engine on purpose. A server that catches PyTorch's
 * error may shut down in good order, with status 0. */
static bool may_have_gone_wrong(const struct run *run, struct launch_files *launch)
{
    enum ending ending = triage_ending(launch);
    return ending == ENDING_FAILED || (ending != ENDING_HEALTHY && run->end.wait_status) ||
           signs_ends_near_failure(launch);
}

static void tell_of_own(const struct run *run, const struct launches *launches)
{
    struct launches suspects = {0};
    FOR_EACH (launch, launches->all)
        if (may_have_gone_wrong(run, launch))
            *LIST_ADD(suspects.all) = *launch;
    const struct postmortem_request request = {0};
    struct triage triage =
        suspects.all.count ? triage_launches(&suspects, &request) : (struct triage){0};
    if (!triage.summary || !summary_ended_badly(triage.summary))
        return;
    const struct postmortem *report =
        triage.report ? triage.report : postmortem_make(triage.summary, &request);
    write_log(brief(report, run->folder));
    terminal_choose_colour(stderr);
    fputc('\n', stderr);
    text_format.render(report, stderr);
}

void exit_report_own(void *argument)
{
    const struct run *run = argument;
    int wait_status = run->end.wait_status;
    struct launch_status status = {.signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0,
                                   .exit_status =
                                       WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0,
                                   .was_stopped = wait_status && run->end.was_stopped};
    struct launches launches = note_ending(run, status);
    supervise_allow_signals();
    if (!launches.all.count)
        tell_of_untraced(run, status);
    else
        tell_of_own(run, &launches);
}
