/* Keeps the terminal with a command that makes a process group of its own, as `timeout` does.
 * Started by a shell, it would have led the job's group already, and stayed in the foreground.
 * SIGTTOU must be blocked. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether this process leads a job at a terminal, with no pipeline. */
bool foreground_is_whole_job(void);

/* Returns a descriptor of the terminal, or -1, with which the others here do nothing. */
int foreground_open(void);

/* Whether the command leads a group that this process would otherwise have led. */
bool foreground_is_heir(pid_t command);

/* Hands the terminal on, if this process has it and the command is its heir, and returns whether it
 * did. Nothing announces a new group, so this has to be called now and then. */
bool foreground_hand_on(int terminal, pid_t command);

/* Takes it back from a command that has ended, and closes it. */
void foreground_close(int terminal, pid_t command);
