/* Blocks every signal, and takes them one at a time. */
#include "analyzer/launcher/supervise.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/launcher/child.h"
#include "analyzer/launcher/foreground.h"
#include "analyzer/launcher/watchdog.h"
#include "common/settings/launch.h"

enum {
    HEAD_START_MS = 3000,
    FOREGROUND_LOOK_NS = 100 * 1000 * 1000,
    MAX_NEEDED_DESCRIPTOR = 255,
};

/* What this process was started with, and a child must be given back. */
static sigset_t first_mask;
static sighandler_t first_child_handler;

static sigset_t all_signals;
static pid_t aside;

struct ward {
    pid_t pid;
    struct watchdog watchdog;
    int terminal;
    bool was_stopped, has_ended;
};

void supervise_begin(void)
{
    sigfillset(&all_signals); /* a real fault is fatal even so */
    first_child_handler = signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &all_signals, &first_mask);
}

void supervise_allow_signals(void)
{
    signal(SIGCHLD, first_child_handler);
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

static void forbid_core(void)
{
    prctl(PR_SET_DUMPABLE, 0); /* RLIMIT_CORE does not hold back a core that goes to a pipe */
}

void supervise_aside(supervised_task *task, void *argument)
{
    if (!(aside = child_fork())) {
        forbid_core();
        child_close_all_but(STDERR_FILENO, -1);
        supervise_allow_signals();
        task(argument);
        _exit(0);
    }
    int signals = aside > 0 ? signalfd(-1, &all_signals, SFD_CLOEXEC) : -1;
    if (signals >= 0) {
        poll(&(struct pollfd){signals, POLLIN, 0}, 1, HEAD_START_MS);
        close(signals);
    }
}

void supervise_go_on(void)
{
    kill(getppid(), SIGCHLD);
}

/* Gives this process the default effect of a signal, whatever it was started with. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sighandler_t handler = signal(number, SIG_DFL);
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
    signal(number, handler);
}

/* What is sent to the group has reached the ward already, unless that has left it. */
static void pass_on(struct ward *ward, const siginfo_t *info)
{
    int number = info->si_signo;
    if (number == SIGCHLD || (ward->watchdog.pid && info->si_pid == ward->watchdog.pid))
        return;
    ward->was_stopped |= (number == SIGINT || number == SIGTERM) && info->si_pid != ward->pid;
    if (ward->has_ended)
        return;
    bool is_for_group = watchdog_saw(&ward->watchdog, info);
    if (is_for_group && getpgid(ward->pid) == getpgrp())
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(ward->pid, number, info->si_value);
    else
        kill(is_for_group && foreground_is_heir(ward->pid) ? -ward->pid : ward->pid, number);
}

static void pass_on_pending(struct ward *ward)
{
    for (siginfo_t info; sigtimedwait(&all_signals, &info, &(struct timespec){0}) > 0;)
        pass_on(ward, &info);
}

static bool only_lacks_the_terminal(const struct ward *ward, int stop_signal)
{
    return (stop_signal == SIGTTIN || stop_signal == SIGTTOU) &&
           foreground_hand_on(ward->terminal, ward->pid);
}

/* Reaps orphans too, for pid 1. Returns whether the ward has ended. */
static bool see_children(struct ward *ward, int *status)
{
    for (pid_t child; (child = waitpid(-1, status, WNOHANG | WUNTRACED)) > 0;) {
        if (!WIFSTOPPED(*status)) {
            if (child == ward->pid)
                return true;
            aside = child == aside ? 0 : aside;
            ward->watchdog.pid = child == ward->watchdog.pid ? 0 : ward->watchdog.pid;
        } else if (child == ward->watchdog.pid) {
            kill(child, SIGCONT);
        } else if (child == ward->pid && !only_lacks_the_terminal(ward, WSTOPSIG(*status))) {
            watchdog_set_waking(&ward->watchdog, true);
            suffer(WSTOPSIG(*status));
            watchdog_set_waking(&ward->watchdog, false);
        }
    }
    return false;
}

/* Returns the wait status. Signals come first: to stop would discard a SIGCONT that is waiting. */
static int wait_for(struct ward *ward)
{
    const struct timespec look = {.tv_nsec = FOREGROUND_LOOK_NS};
    int status;
    do {
        siginfo_t info;
        int number = sigtimedwait(&all_signals, &info, ward->terminal < 0 ? NULL : &look);
        if (number != SIGCHLD)
            foreground_hand_on(ward->terminal, ward->pid);
        if (number > 0)
            pass_on(ward, &info);
        pass_on_pending(ward);
    } while (!see_children(ward, &status));
    return status;
}

/* For a path such as /dev/stdout. */
static int descriptor_behind(const char *path)
{
    struct stat named, open;
    if (!path || stat(path, &named))
        return -1;
    for (int fd = MAX_NEEDED_DESCRIPTOR; fd >= 0; fd--)
        if (fd != STDERR_FILENO && fd != STDIN_FILENO && !fstat(fd, &open) &&
            open.st_dev == named.st_dev && open.st_ino == named.st_ino)
            return fd;
    return -1;
}

/* The kernel would kill them as soon as pid 1 exits. Until then they would count as running. */
static void end_the_container(void)
{
    kill(-1, SIGKILL);
    while (wait(NULL) > 0)
        continue;
}

struct command_end supervise_command(char *const *argv, const char *needed_path)
{
    bool is_whole_job = foreground_is_whole_job();
    pid_t pid = child_fork();
    if (pid < 0)
        return (struct command_end){.start_error = errno};
    if (!pid) {
        int count = 0;
        while (argv[count])
            count++;
        launch_begin(count, argv);
        supervise_allow_signals();
        child_become(argv);
    }

    /* Whoever has the other end of a pipe must see it close when the command closes it. */
    child_close_all_but(STDERR_FILENO, descriptor_behind(needed_path));
    /* After the command, or a signal to the group could reach the watchdog and miss the command. */
    struct ward ward = {pid, watchdog_start(pid, argv), .terminal = -1};
    if (is_whole_job)
        ward.terminal = foreground_open();
    int status = wait_for(&ward);

    ward.has_ended = true;
    pass_on_pending(&ward); /* they were meant for the command, not for the next task */
    watchdog_stop(&ward.watchdog);
    child_kill(aside);
    foreground_close(ward.terminal, pid);
    if (getpid() == 1)
        end_the_container();
    return (struct command_end){.wait_status = status, .was_stopped = ward.was_stopped};
}

int supervise_task(supervised_task *task, void *argument)
{
    pid_t pid = child_fork();
    if (!pid) {
        forbid_core();
        task(argument);
        _exit(0);
    }
    return pid < 0 ? -1 : wait_for(&(struct ward){pid, .terminal = -1});
}

/* No signal of its own can kill pid 1. */
void supervise_end_as(int wait_status)
{
    if (WIFEXITED(wait_status))
        exit(WEXITSTATUS(wait_status));
    forbid_core();
    suffer(WTERMSIG(wait_status));
    exit(EXIT_SIGNAL_BASE + WTERMSIG(wait_status));
}
