/* Stands in for a command so that nobody can tell: it gets the signals, descriptors and terminal
 * that it would have had, and this process stops and ends as it does.
 *
 * Anything else that takes time or memory is a task, in a child of its own. So this process always
 * hears signals, and a task's failure cannot change how it ends. */
#pragma once

#include <stdbool.h>

typedef void supervised_task(void *argument);

/* Comes first. From here on, signals wait until there is somebody to pass them to. */
void supervise_begin(void);

/* Starts a task that may run beside the command, and ends with it. Waits until the task ends or
 * calls supervise_go_on, but not past a signal or a few seconds. */
void supervise_aside(supervised_task *task, void *argument);
void supervise_go_on(void);

struct command_end {
    int start_error; /* an errno, if there was no process for it */
    int wait_status;
    bool was_stopped; /* somebody sent SIGINT or SIGTERM */
};

/* Runs the command as the root of a launch. This process then keeps only stderr open, and any
 * descriptor that `needed_path` (which may be NULL) leads to. As pid 1, it kills all that is left.
 */
struct command_end supervise_command(char *const *argv, const char *needed_path);

/* Runs a task as it would a command, and returns its wait status, or -1 with errno set. The task's
 * signals are held back until it calls supervise_allow_signals. */
int supervise_task(supervised_task *task, void *argument);
void supervise_allow_signals(void);

/* Exits with that status, or dies of that signal with no core. */
_Noreturn void supervise_end_as(int wait_status);
