/* What `vlmtrace run` says of a launch that has ended: its own, and the one before. */
#pragma once

#include <stdbool.h>

#define EXIT_REPORT_NO_TRACE "left no trace: it did not use CUDA, or could not be traced"

/* Starts a child that says on stderr how the folder's last launch died, if it did. Gives that a
 * head start, but does not wait for a long trace. */
void exit_report_previous(const char *folder);

/* Notes how launch `id` ended, given its first process's wait status. If that was badly, prints the
 * post-mortem on stderr, and writes the verdict to the termination log. Returns whether it left a
 * trace. */
bool exit_report_own(const char *folder, const char *id, int wait_status);

/* For a command that left no trace: writes the termination log, if it ended badly. */
void exit_report_untraced(const char *program, int wait_status);
