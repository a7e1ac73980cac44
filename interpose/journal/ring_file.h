/* The trace file: a header, then the chunks, and beyond them a copy of the journal's ring.
 *
 * The ring is a shared mapping, so what is put there survives SIGKILL. It moves outward as the
 * chunks grow, and is cut off at a clean exit. Where it cannot be mapped safely, it is written with
 * pwrite. The tracer relies on nothing that it reads back, since anybody may change the file.
 *
 * Records reach the file only while it is attached. Functions that return int give 0 or errno. */
#pragma once

#include <semaphore.h>
#include <stddef.h>

#include "common/format/header.h"
#include "interpose/journal/trace_file.h"

enum {
    RING_FILE_IS_FULL = -1, /* an error beside errno's: it has reached its cap */
};

#define RING_FILE_COPY_SUFFIX ".part"

struct ring_file_config {
    struct vlmt_header header; /* the fields that never change */
    size_t ring_bytes;         /* a power of two */
    uint64_t cap_bytes;
    bool may_map;
    sem_t *wake; /* posted when a hook's write has failed */
};
void ring_file_set_up(const struct ring_file_config *config);

/* What the journal holds. */
struct ring {
    const uint8_t *bytes;
    struct stream_point start, end;
};

/* Under the journal's lock. */

/* Copies the records from `position` on. If that fails, the file is detached. */
void ring_file_append(const struct ring *ring, uint64_t position);
/* The mapped ring, or NULL. A thread that the fault guard covers may write there, and commit. */
uint8_t *ring_file_mapping(void);
void ring_file_commit(struct stream_point end);
/* Puts the ring in the place that was last prepared, and attaches the file. If that place is in a
 * copy, the copy takes the file's name in one step, so that a kill or a reader meets one whole file
 * or the other; the copy's handle then holds the old file, which is slow to close. */
int ring_file_attach(const struct ring *ring);
int ring_file_mend(const struct ring *ring); /* copies all the records again */
int ring_file_detach(const struct ring *unused);
int ring_file_remove_ring(const struct ring *unused);

/* On the writer's thread. */

/* While detached. The first takes over a new, empty file, or with NULL only lets go of the old. The
 * second prepares a place for the ring beyond `coming_bytes` of further chunks; only if that
 * succeeds is the old ring given up, and with `is_from_start` the old chunks too. */
void ring_file_replace(struct trace_file *empty);
int ring_file_reopen(bool is_from_start, uint64_t coming_bytes);

/* While attached. Preparing a place is too slow to do under the lock. */
bool ring_file_has_room(size_t chunk_bytes);
int ring_file_prepare(size_t chunk_bytes);
int ring_file_prepare_in_copy(struct trace_file *copy, uint64_t chunks_end);
int ring_file_retire(struct stream_point start); /* the records before it are in chunks */
/* Whether any of these records, which it was given, is gone from the file. `mapping` is what
 * ring_file_mapping gave with them. */
bool ring_file_lacks(const struct ring *ring, const uint8_t *mapping);
/* Takes the page faults that a hook would meet when it writes there. */
void ring_file_warm(uint64_t position, size_t size);

int ring_file_add_chunk(const void *chunk, size_t size);
uint64_t ring_file_chunks_end(void);
struct trace_file *ring_file_handle(void);

/* Why a hook's write failed, or 0. */
int ring_file_error(void);
/* NULL, or what somebody has done to the file's contents. */
const char *ring_file_damage(void);
/* NULL, or why the ring is not mapped though it might have been. */
const char *ring_file_why_unmapped(void);

/* From any thread, and from a signal handler. */
void ring_file_mark_alive(uint64_t time_us);
void ring_file_mark_exited(int status, uint32_t ending_bits, uint64_t time_us);
void ring_file_mark(uint32_t ending_bit, bool is_set);
