/* Puts the records of all threads in one order, stamped with their time and thread. */
#pragma once

#include <semaphore.h>

#include "common/format/record.h"

void journal_start_clock(void);
uint64_t journal_time_us(void);

/* The store must exist. `wake` is posted when the journal is half full. */
void journal_open(sem_t *wake);

/* From any thread. When this returns the record survives a kill. Waits for the writer, for a
 * bounded time, if the journal is full, and does nothing once it is closed. */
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

/* The rest is for the writer's thread. */

/* Gives the position of the journal's end. If that is worth a chunk, or if `is_last`, sets *is_cut,
 * and later records will not depend on earlier ones for their time and thread. Can fail only once
 * the journal is closed. */
bool journal_poll(bool is_last, uint64_t *end, bool *is_cut);

/* Each of these three gives up, and returns false, if the store fails. */
bool journal_add_chunk(const void *chunk, size_t size);
bool journal_retire(uint64_t position); /* frees the journal up to there, once it is in a chunk */
bool journal_switch_to_copy(void);

/* Closes the journal after trouble, says so, and leaves what was written. */
void journal_give_up(const char *reason);

/* After the last chunk. */
void journal_remove(void);

void journal_forget(void);
