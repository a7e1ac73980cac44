/* Starts processes that do not outlive this one. */
#pragma once

#include <sys/types.h>

#include "analyzer/base/exit_status.h"
#include "analyzer/base/list.h"

/* fork, for a child that is killed when this process ends. */
pid_t child_fork(void);

/* Kills a child, and reaps it. Does nothing for 0 or less. */
void child_kill(pid_t child);

/* Becomes the command, or says why not and exits as a shell would. */
_Noreturn void child_become(char *const *argv);

/* Closes every descriptor but two, each of which may be -1. */
void child_close_all_but(int one, int other);

/* Runs a command for a limited time, and returns the lines of its output and its errors. If
 * `folder` is set, it is traced to there. *trouble is NULL, or how it went wrong. */
text_list child_capture(char *const *argv, const char *folder, const char **trouble);
