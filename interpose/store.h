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
    STORE_RING_BYTES = 1 << 20
};

/* Creates the file at `path`, which must not exist, and locks it for the life of the process. */
int store_create(const char *path, const struct vlmt_header *header, bool may_map);

/* Under the journal's lock. */
int store_append(const void *head, size_t head_size, const void *text, size_t text_size);
int store_make_room(size_t chunk_size);
void store_remove_ring(void);

/* On the writer's thread. */
void store_read(uint64_t position, void *out, size_t size);
bool store_has_room(size_t chunk_size);
int store_add_chunk(const void *chunk, size_t size, uint64_t end_position);
void store_seal(uint32_t size, uint32_t checksum); /* of the journal's first bytes */
void store_mark_alive(uint64_t time_us);

/* From any thread, and from a signal handler. */
void store_mark_exited(int status, uint64_t time_us);
void store_mark_stopped(void);

/* In a forked child: lets go of the parent's file. */
void store_forget(void);
