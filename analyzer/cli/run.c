/* vlmtrace run: starts a command under the preload, and stands in for it until it ends. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/cli/exit_report.h"
#include "analyzer/cli/options.h"
#include "analyzer/launcher/preload.h"
#include "common/settings/launch.h"
#include "common/settings/settings.h"

#define SETTING_OPTION(setting, name, flag, value_name, is_on_by_default, help) \
    {flag,                                                                      \
     value_name,                                                                \
     help,                                                                      \
     (setting) == SETTING_DIR ? 'o' : 0,                                        \
     .variable = (name),                                                        \
     .switch_value = (is_on_by_default) ? "0" : "1"},
static const struct command_option options[] = {SETTINGS(SETTING_OPTION){0}};

static bool is_full(const char *trouble)
{
    return !strcmp(trouble, strerror(ENOSPC)) || !strcmp(trouble, strerror(EDQUOT));
}

/* Paths become absolute, since the command may change its folder before it starts a worker. */
static void check_settings(char folder[PATH_MAX])
{
    if (!setting_mode())
        die(EXIT_WRONG_CALL, "--mode (%s) must be " SETTING_MODES ", not '%s'",
            settings[SETTING_MODE].variable, setting_text(SETTING_MODE));
    const char *trouble = setting_folder(folder) ? NULL : strerror(ENAMETOOLONG);
    if (!trouble && setting_text(SETTING_DIR))
        trouble = setting_make_folder(folder);
    if (!trouble && setting_text(SETTING_DIR) && access(format("%s/.", folder), W_OK | X_OK))
        trouble = strerror(errno);
    /* A full disk is no mistake, and the tracer waits for room. */
    if (trouble && !is_full(trouble))
        die(EXIT_WRONG_CALL, "cannot write traces to %s: %s", folder, trouble);
    setenv(settings[SETTING_DIR].variable, folder, 1);

    uint64_t bytes;
    for (enum setting cap = SETTING_MAX_FILE; cap <= SETTING_MAX_FOLDER; cap++)
        if (!setting_size(cap, &bytes))
            die(EXIT_WRONG_CALL, "--%s (%s) must be " SETTING_SIZES ", not '%s'",
                settings[cap].flag, settings[cap].variable, setting_text(cap));

    const char *rules = setting_text(SETTING_RULES);
    if (rules) {
        options_read_rules(rules);
        setenv(settings[SETTING_RULES].variable, keep(realpath(rules, NULL)), 1);
    }
}

static int run_main(struct operands command)
{
    if (!command.count)
        die(EXIT_WRONG_CALL, "run needs a command, as in: vlmtrace run -- python app.py");
    char folder[PATH_MAX];
    check_settings(folder);
    const char *trouble = preload_add();
    if (trouble)
        die(EXIT_UNREADABLE, "%s", trouble);

    /* An id that was inherited, not chosen, would merge this run with its siblings. */
    struct launch launch = launch_parse(setting_text(SETTING_LAUNCH));
    if (!*launch.id || launch.root_pid)
        launch_random_digits(launch.id, 12);
    setenv(settings[SETTING_LAUNCH].variable, launch.id, 1);

    struct run run = {.program = *command.words, .folder = folder, .id = launch.id};
    setting_switch(SETTING_QUIET, &run.is_quiet);
    supervise_begin();
    if (!run.is_quiet)
        supervise_aside(exit_report_previous, &run);
    run.end = supervise_command(command.words, setting_text(SETTING_TERMINATION_LOG));
    if (run.end.start_error)
        die(EXIT_UNREADABLE, "cannot start %s: %s", run.program, strerror(run.end.start_error));

    int status = supervise_task(exit_report_own, &run);
    if (status < 0)
        warn("cannot look at the trace: %s", strerror(errno));
    /* A signal ends only the post-mortem; but a shell leaves its loop only if Ctrl-C kills. */
    bool is_interrupted = status > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
    supervise_end_as(is_interrupted ? status : run.end.wait_status);
}

const struct command run_command = {
    .name = "run",
    .summary = "trace a command, and print the post-mortem if it ends badly",
    .usages = {"[OPTION...] [--] COMMAND [ARGUMENT...]"},
    .description = "Traces COMMAND and all that it starts. Passes on signals, ends as COMMAND "
                   "does, and prints the post-mortem on stderr if that is badly. It can be a "
                   "container's first process. Each option sets the variable beside it, which the "
                   "tracer also reads with LD_PRELOAD=$(vlmtrace --library) alone.",
    .options = options,
    .example = "-o traces -- python describe_image.py photo.jpg",
    .takes_a_command = true,
    .main = run_main,
};
