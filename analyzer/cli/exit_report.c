/* Reads a launch that has ended, for stderr and for a container's termination log. */
#include "analyzer/cli/exit_report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/progress.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/render.h"
#include "analyzer/render/terminal.h"
#include "common/settings/settings.h"

enum {
    HEAD_START_MS = 3000,
    MAX_LOG_BYTES = 4000, /* Kubernetes keeps the last 4,096 */
};

static struct launches launches_in(const char *folder)
{
    return access(folder, F_OK) ? (struct launches){0} : launches_find((char *const *)&folder, 1);
}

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

static bool is_running(const struct launch_files *launch)
{
    FOR_EACH (trace, launch->traces)
        if (trace->is_running)
            return true;
    return false;
}

static void tell_of_previous(const char *folder)
{
    struct launches launches = launches_in(folder);
    FOR_EACH (launch, launches.all) {
        if (is_running(launch))
            continue;
        const struct launch_summary *summary = summary_make(launch);
        if (!summary_ended_badly(summary))
            return;
        text_list lines = brief(postmortem_make(summary, (struct moment){0}, NULL), folder);
        warn("the previous launch with a trace in this folder ended badly:");
        FOR_EACH (line, lines)
            warn("  %s", *line);
        return;
    }
}

void exit_report_previous(const char *folder)
{
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        progress_hide();
        tell_of_previous(folder);
        _exit(0);
    }
    for (int waited_ms = 0; child > 0 && waited_ms < HEAD_START_MS; waited_ms++) {
        if (waitpid(child, NULL, WNOHANG))
            return;
        usleep(1000);
    }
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

/* A Go program leaves without libc, so no hook sees it go. */
static bool has_told_its_exit(const struct launch_files *launch)
{
    FOR_EACH (trace, launch->traces)
        if (trace->header.flags & VLMT_IS_ROOT && trace->header.ending & VLMT_EXITED)
            return true;
    return launch->has_status;
}

static struct launch_files *find(const char *folder, const char *id)
{
    struct launches launches = launches_in(folder);
    FOR_EACH (launch, launches.all)
        if (!strcmp(launch->id, id))
            return launch;
    return NULL;
}

bool exit_report_own(const char *folder, const char *id, int wait_status)
{
    struct launch_files *launch = find(folder, id);
    struct launch_status status = {.signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0,
                                   .exit_status =
                                       WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0};
    snprintf(status.id, sizeof status.id, "%s", id);
    if (launch && (status.signal || !has_told_its_exit(launch)) &&
        launch_write_status(folder, &status))
        launch = find(folder, id);
    if (!launch)
        return false;
    const struct launch_summary *summary = summary_make(launch);
    if (summary_ended_badly(summary)) {
        const struct postmortem *report = postmortem_make(summary, (struct moment){0}, NULL);
        write_log(brief(report, folder));
        terminal_choose_colour(stderr);
        fputc('\n', stderr);
        render_text(report, stderr);
    }
    return true;
}

void exit_report_untraced(const char *program, int wait_status)
{
    text_list lines = {0};
    *LIST_ADD(lines) =
        format("%s %s %d, and " EXIT_REPORT_NO_TRACE ".", program,
               WIFSIGNALED(wait_status) ? "was killed by signal" : "exited with status",
               WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
    if (wait_status)
        write_log(lines);
}
