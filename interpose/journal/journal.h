/* Puts the records of all threads in one order, stamped with their time and thread. They go to a
 * ring in memory, which is all that the writer reads, and to the file's copy of that ring. */
#pragma once

#include "common/format/record.h"
#include "interpose/journal/ring_file.h"

enum {
    JOURNAL_MIN_RING_BYTES = 4 * VLMT_MAX_TEXT_BYTES,
    JOURNAL_MAX_RING_BYTES = 1 << 20,
};

void journal_start_clock(void);
uint64_t journal_time_us(void);

/* `ring_bytes` is a power of two. `wake` is posted when the ring is half full. Returns false
 * without memory. */
bool journal_open(size_t ring_bytes, sem_t *wake);
size_t journal_ring_bytes(void);

/* From any thread. When this returns the record survives a kill, if there is a file. Waits for the
 * writer, for a bounded time, if the journal is full, and does nothing once it is closed. */
void journal_append(const struct record *record);

#define JOURNAL(type_, member, ...) \
    journal_append(&(struct record){.type = type_, .member = {__VA_ARGS__}})

/* A short way for a tensor, or with no `bytes` its free. It leaves errno alone and is no
 * cancellation point. Returns false, having done nothing, if journal_append is needed. */
bool journal_try_tensor(uint64_t address, uint64_t bytes, uint32_t device, uint32_t stack);

/* Appends a record that is all text. */
void journal_append_text(enum vlmt_record_type type, const char *text);

/* Tells the reader of the report something. A gap makes the trace incomplete. */
__attribute__((format(printf, 2, 3))) void journal_note(bool is_gap, const char *format, ...);

/* Closes the journal for good, says why, and leaves what was written. */
void journal_give_up(const char *reason);

/* The rest is for the writer's thread. */

/* Gives the journal's end. If that is worth a chunk, or if `is_last`, sets *is_cut, and later
 * records will not depend on earlier ones for their time and thread. Can fail only once the journal
 * is closed. */
bool journal_poll(bool is_last, struct stream_point *end, bool *is_cut);
void journal_read(uint64_t position, void *out, size_t size);

/* Frees the ring up to there. An attached file must have those records in a chunk. */
void journal_retire(struct stream_point start);

/* Runs `step` under the journal's lock. Returns its result, or ETIMEDOUT. */
int journal_while_locked(int (*step)(const struct ring *ring));
