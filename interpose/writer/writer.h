/* A thread that turns the journal into compressed chunks, and replays it for the
 * notice on stderr. It never calls CUDA, and takes none of the program's signals. */
#pragma once

#include "common/labels/rules.h"

struct writer_limits {
    const char *folder;
    uint64_t file_bytes, folder_bytes;
};

/* Opens the journal and starts the thread. `rules` and the folder must stay. Returns 0 or errno. */
int writer_start(struct rules *rules, struct writer_limits limits);

/* After a failure: waits, for a bounded time, until the thread has seen every record so far. */
void writer_catch_up(void);

/* Has it print a failure that it was holding back. Safe in a signal handler. */
void writer_flush_notice(void);

/* Has the thread finish the file, and waits likewise. Safe in a signal handler. */
void writer_finish(int exit_status);

void writer_forget(void);
