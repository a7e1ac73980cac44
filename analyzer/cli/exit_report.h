/* What `vlmtrace run` says of a launch that has ended: its own, and the one before. */
#pragma once

#include "analyzer/launcher/supervise.h"

/* The argument of both tasks. */
struct run {
    const char *program, *folder, *id;
    bool is_quiet;
    struct command_end end; /* once it has come */
};

/* Says on stderr how the folder's last launch died, if it did. Does not hold the command up for a
 * long trace. */
supervised_task exit_report_previous;

/* Notes how the launch ended. If that was badly, prints the post-mortem on stderr, and writes the
 * verdict to the termination log. */
supervised_task exit_report_own;
