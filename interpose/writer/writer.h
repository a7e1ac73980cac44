/* A thread that turns the journal into compressed chunks, and replays it for the summary on
 * stderr. It never calls the driver, and takes none of the program's signals. */
#pragma once

#include "common/labels/rules.h"
#include "interpose/writer/keeper.h"

/* What these point to must stay. */
struct writer_config {
    struct keeper_config file;
    uint64_t folder_cap_bytes;
    struct rules *rules;
    const char *report_command;
    bool is_quiet;
};

/* Opens the journal, tries to make the file, and starts the thread. Returns 0 or errno. */
int writer_start(const struct writer_config *config);

/* After a failure: waits, for a bounded time, until the thread has seen every record so far. */
void writer_catch_up(void);

/* Likewise, and has it print a failure that it was holding back. Safe in a signal handler. */
void writer_abort(void);

/* Has the thread finish the file, and waits likewise. Safe in a signal handler. */
void writer_finish(int exit_status);
