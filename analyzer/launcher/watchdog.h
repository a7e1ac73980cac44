/* An idle process beside a supervisor, for three things that a supervisor cannot do itself:
 * - Tell a signal that was sent to it from one that was sent to its whole group, as by Ctrl-C or
 *   killpg. Nothing in a signal says which, so the watchdog listens for the same ones.
 * - Kill the command when the supervisor is killed. The kernel does that too, but not once the
 *   command has changed its user.
 * - Wake a supervisor that has stopped with its command, when somebody continues only the command.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Zeroed, it is none. Then, or if it has died, these do nothing. */
struct watchdog {
    pid_t pid;
    int socket;
    unsigned questions;
};

/* All signals must be blocked. `argv` is the end of this process's command line. */
struct watchdog watchdog_start(pid_t command, char *const *argv);
void watchdog_stop(struct watchdog *watchdog);

/* Whether it got that signal too. */
bool watchdog_saw(struct watchdog *watchdog, const siginfo_t *signal);

/* While this is on, it sends SIGCONT whenever the command is not stopped. */
void watchdog_set_waking(struct watchdog *watchdog, bool is_on);
