/* vlmtrace run: starts a command under the preload, and stands in for it until it ends. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/cli/exit_report.h"
#include "analyzer/cli/options.h"
#include "analyzer/launcher/preload.h"
#include "analyzer/launcher/signal_probe.h"
#include "common/base/text.h"
#include "common/settings/launch.h"
#include "common/settings/settings.h"

/* As in a shell. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128
};

#define SETTING_OPTION(setting, name, flag, value_name, is_on_by_default, help) \
    {flag,                                                                      \
     value_name,                                                                \
     help,                                                                      \
     (setting) == SETTING_DIR ? 'o' : 0,                                        \
     .variable = (name),                                                        \
     .switch_value = (is_on_by_default) ? "0" : "1"},
static const struct command_option options[] = {SETTINGS(SETTING_OPTION){0}};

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
    if (trouble)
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

static _Noreturn void become(int argc, char **argv, const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
    launch_begin(argc, argv);
    execvp(argv[0], argv);
    int error = errno;
    warn("cannot run %s: %s", argv[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* Returns the wait status. What is sent to the group has reached the child already. */
static int supervise(pid_t child, int witness, const sigset_t *signals)
{
    for (;;) {
        int number = sigwaitinfo(signals, NULL), status;
        if (number > 0 && number != SIGCHLD &&
            !(witness_saw(witness, number) && getpgid(child) == getpgrp()))
            kill(child, number);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return status;
    }
}

/* The kernel would kill them as soon as pid 1 exits. Until then they would count as running. */
static void end_the_container(void)
{
    kill(-1, SIGKILL);
    while (wait(NULL) > 0)
        continue;
}

static int run_child(int argc, char **argv, const char *folder, bool is_quiet)
{
    /* Faults and failed writes are this process's own, and a shell stops the whole group. */
    static const int not_passed_on[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTRAP, SIGSYS,
                                        SIGPIPE, SIGXFSZ, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t signals, before;
    sigfillset(&signals);
    for (size_t i = 0; i < COUNT(not_passed_on); i++)
        sigdelset(&signals, not_passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);

    if (!is_quiet)
        exit_report_previous(folder);
    int witness = witness_start(argv);
    pid_t child = fork();
    if (child < 0)
        die(EXIT_UNREADABLE, "cannot start %s: %s", argv[0], strerror(errno));
    if (!child)
        become(argc, argv, &before);
    return supervise(child, witness, &signals);
}

static int run_main(struct operands command)
{
    if (!command.count)
        die(EXIT_WRONG_CALL, "run needs a command, as in: vlmtrace run -- python app.py");
    char folder[PATH_MAX];
    check_settings(folder);
    preload_add();

    /* An id that was inherited, not chosen, would merge this run with its siblings. */
    struct launch launch = launch_parse(setting_text(SETTING_LAUNCH));
    if (!*launch.id || launch.root_pid)
        launch_random_digits(launch.id, 12);
    setenv(settings[SETTING_LAUNCH].variable, launch.id, 1);

    bool is_quiet;
    setting_switch(SETTING_QUIET, &is_quiet);
    int status = run_child((int)command.count, command.words, folder, is_quiet);
    signal(SIGPIPE, SIG_IGN);
    if (getpid() == 1)
        end_the_container();
    int exit_status =
        WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    if (exit_report_own(folder, launch.id, status))
        return exit_status;
    exit_report_untraced(*command.words, status);
    if (!is_quiet && exit_status != EXIT_NOT_FOUND && exit_status != EXIT_NOT_EXECUTABLE)
        warn("%s " EXIT_REPORT_NO_TRACE, *command.words);
    return exit_status;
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
