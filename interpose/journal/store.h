/* The trace file: a header, then the chunks, and beyond them the journal's ring.
 *
 * The ring is a shared mapping, so what is put there survives SIGKILL. It moves outward as the
 * chunks grow, and is cut off at a clean exit. Where a mapped write could fault, the ring and the
 * header are private copies, and each change is also written with pwrite.
 *
 * Only journal.c calls the functions that touch the ring. Those that return int give 0 or errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "vlmtrace_format.h"

enum {
    STORE_MAX_RING_BYTES = 1 << 20,
    STORE_WINDOW_BYTES = 128,
    STORE_IS_FULL = -1, /* an error beside errno's */
};

#define STORE_COPY_SUFFIX ".part"

struct store_place {
    uint64_t offset;
    uint8_t *ring;
};

/* Creates the file at `path`, which must not exist, and locks it for the life of the process. It
 * never grows beyond `cap_bytes`. */
int store_create(const char *path, const struct vlmt_header *header, bool may_map,
                 uint64_t cap_bytes);

/* Like strerror. */
const char *store_explain(int error);

/* NULL, or why the ring is not mapped though it might have been. */
const char *store_why_unmapped(void);
size_t store_ring_bytes(void);

/* Under the journal's lock. */
int store_append(const void *head, size_t head_size, const void *text, size_t text_size);
/* Where to write up to STORE_WINDOW_BYTES at `position`, to be committed; or NULL. */
uint8_t *store_window(uint64_t position);
void store_commit(uint64_t end_position);
int store_move_ring(struct store_place place);
int store_switch_to_copy(void);
void store_remove_ring(void);

/* On the writer's thread. */
void store_read(uint64_t position, void *out, size_t size);
/* Takes the page faults that a hook would meet when it writes there. */
void store_warm(uint64_t position, size_t size);
uint64_t store_chunks_end(void);
bool store_has_room(size_t chunk_size);
/* Prepares a place for the ring beyond the chunk, which is too slow to do under the lock. */
int store_find_room(size_t chunk_size, struct store_place *place);
int store_add_chunk(const void *chunk, size_t size);
int store_retire(uint64_t position);               /* the journal's records up to there */
void store_seal(uint32_t size, uint32_t checksum); /* of the journal's first bytes */
void store_mark_alive(uint64_t time_us);

/* NULL, or what somebody has done to the file that makes it useless. */
const char *store_check(void);

/* Likewise on that thread. A copy takes some of the chunks, and then the file's place in one step,
 * so that a kill or a reader meets one whole file or the other. */
int store_copy(uint64_t offset, size_t size);
void store_drop_copy(void);

/* From any thread, and from a signal handler. */
void store_mark_exited(int status, uint64_t time_us);
void store_mark(uint32_t ending_bit);
void store_unmark(uint32_t ending_bit);

/* In a forked child: lets go of the parent's file. */
void store_forget(void);
