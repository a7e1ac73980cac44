/* Reads one trace file: its chunks, then its journal. Trusts nothing in it.
 *
 * A running process's trace is read as it stood when it was opened, however often. */
#pragma once

#include "analyzer/read/decompress.h"
#include "analyzer/read/stretches.h"
#include "common/format/header.h"

struct trace {
    const char *path;
    const char *name;          /* for a report */
    struct vlmt_header header; /* without its checks */
    bool is_peeked;            /* only its header was read */
    bool is_running;
    bool may_be_running; /* it has no ending, and may be a copy that was made while it ran */
    bool has_execed;     /* it became another program; set by launches.c */
    const char *damage;  /* NULL, or the first thing found wrong, to follow the file's name */

    /* If set, sees each record that has text, and may change that until the next call. Returns
     * false to drop the record. */
    bool (*filter)(void *argument, struct record *record);
    void *filter_argument;

    /* Private. */
    int fd; /* of an archive's member, or a running trace, whose path may come to lead to a thinned
               copy; or -1 */
    uint64_t file_bytes, inode;
    uint64_t own_start_us; /* before any clock was set right */
    uint8_t *journal;
    size_t journal_bytes;
    bool is_header_sound;
};

/* Reads the header. Returns NULL, or why the file is no trace, to follow its name. */
const char *trace_open(struct trace *trace, const char *path);

/* Likewise, but copies no journal and holds nothing open. Only the header and is_running are of
 * use. */
const char *trace_peek(struct trace *trace, const char *path);

/* Like trace_open, for a file that is open already, and is the trace's from now on. */
const char *trace_adopt(struct trace *trace, const char *path, int fd);
void trace_close(struct trace *trace);

/* Whether a process is writing to it now, and not only was when it was packed. */
static inline bool trace_is_live(const struct trace *trace)
{
    return trace->is_running && !(trace->header.flags & VLMT_IS_COPY);
}

/* How many bytes of records were ever written to it. */
static inline uint64_t trace_record_bytes(const struct trace *trace)
{
    return trace->header.journal_end & HEADER_VALUE_MASK;
}

stretch_list trace_stretches(const struct trace *trace);

struct trace_reader {
    struct record_cursor cursor; /* gives the time and thread of the last record */
    uint64_t skipped_position;   /* if set, chunks that end before this are taken for lost */

    /* Of those that are skipped, it gives the definitions and then the summary. While it
     * `wants_events`, it takes back the choice to skip the next. */
    stretch_list stretches;
    bool wants_events;
    struct stretch *summarised; /* whose summary the last record is from, or NULL */

    /* Private. */
    struct trace *trace;
    uint64_t offset, position;
    uint8_t *records;
    struct unpacking unpacking; /* of the chunk that seems to come next */
    uint64_t state_position;
    size_t next_stretch;
    struct stretch *skipping;
    uint64_t text_bytes, facts, rules;
    uint8_t *journal; /* once it has resumed */
    bool is_in_journal, has_gap, needs_state, is_refused;
};

/* The reader must stay in place until trace_end. */
void trace_begin(struct trace_reader *reader, struct trace *trace);

/* Returns false at the end. Damage is skipped, and noted in the trace. */
bool trace_next(struct trace_reader *reader, struct record *record);

/* After the end of a live trace: lets the reader go on to what has been written since. */
void trace_resume(struct trace_reader *reader);

/* Ends the reading, since the trace has too much of something. */
void trace_refuse(struct trace_reader *reader, const char *excess);
void trace_end(struct trace_reader *reader);
