/* A launch is a command and all that it starts. Its first process, the root, tells the others who
 * they are through VLMTRACE_LAUNCH, as "ID|ROOT PID|COMMAND". A user may set just the id.
 *
 * An engine's own command begins an inner launch, so that a script's restarts and replicas do not
 * merge. Its id is the outer one's, a dot and more digits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "vlmtrace_format.h"

#define LAUNCH_STATUS_SUFFIX ".status"

enum {
    LAUNCH_ID_DIGITS = 12 /* of one that is made up */
};

struct launch {
    char id[VLMT_LAUNCH_ID_SIZE];
    pid_t root_pid;      /* 0 if the launch has no root yet */
    const char *command; /* redacted; points into the parsed text */
};

/* Reads the variable's value, which may be NULL. */
struct launch launch_parse(const char *value);

/* Whether it was made up for one command, and not chosen by the user to join several. */
bool launch_id_is_made_up(const char *id);

/* Whether `id` is `outer`, or that of a launch within it. */
bool launch_is_within(const char *id, const char *outer);

/* Makes the calling process the root of a launch, keeping an id that the user chose. */
bool launch_begin(int argc, char *const *argv);

/* For a process that has just started. With no launch yet, it begins one, though a shell or another
 * wrapper does so only if `is_needed`. Otherwise its command becomes the launch's, for itself and
 * what it starts, if an engine recognises it or it is the first to follow a wrapper. */
void launch_join(int argc, char *const *argv, bool is_needed);

/* Fills `out` with `count` random hexadecimal digits, at most 16, and terminates it. */
void launch_random_digits(char *out, size_t count);

/* The part of a file's name that tells its launch: 8 hexadecimal digits between dashes. An
 * inner launch has the outer one's. */
struct launch_tag {
    char text[11];
};
struct launch_tag launch_tag(const char *id);

/* How a root with no trace of its own ended. */
struct launch_status {
    char id[VLMT_LAUNCH_ID_SIZE];
    int exit_status, signal; /* one of them is 0 */
    bool was_stopped;        /* somebody had sent it SIGINT or SIGTERM */
    bool sent_no_signal;     /* it exited with 0, and had signalled no other process to stop */
};

/* Leaves `status` in `folder` if the launch left a trace there, and returns whether it did. Takes
 * no lock and allocates nothing, so it is safe in a signal handler. */
bool launch_write_status(const char *folder, const struct launch_status *status);

/* The text of such a file. */
enum {
    LAUNCH_STATUS_SIZE = 128
};
int launch_format_status(char line[LAUNCH_STATUS_SIZE], const struct launch_status *status);
bool launch_parse_status(const char *line, struct launch_status *status);
