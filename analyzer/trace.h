/* Reads one trace file: its chunks, then its journal. Trusts nothing in it.
 *
 * A running process's trace is read as it stood when it was opened, however often. */
#pragma once

#include "common/record.h"

struct trace {
    const char *path;
    struct vlmt_header header;
    bool is_running;
    bool has_execed;    /* it became another program; set by launches.c */
    const char *damage; /* NULL, or the first thing found wrong, to follow the file's name */

    /* Private. */
    int fd; /* of a running trace, whose path may come to lead to a thinned copy; or -1 */
    uint64_t file_bytes;
    uint8_t *journal;
    size_t journal_bytes;
};

/* Reads the header. Returns NULL, or why the file is no trace, to follow its name. */
const char *trace_open(struct trace *trace, const char *path);

struct trace_reader {
    struct record_cursor cursor; /* gives the time and thread of the last record */

    /* Private. */
    struct trace *trace;
    uint64_t offset, position;
    uint8_t *records;
    uint64_t state_position;
    uint64_t text_bytes, facts, rules;
    bool is_in_journal, has_gap;
};

void trace_begin(struct trace_reader *reader, struct trace *trace);

/* Returns false at the end. Damage is skipped, and noted in the trace. */
bool trace_next(struct trace_reader *reader, struct record *record);

/* Ends the reading, since the trace has too much of something. */
void trace_refuse(struct trace_reader *reader, const char *excess);
void trace_end(struct trace_reader *reader);
