/* A small trace in memory: the start-up, every definition, the landmarks, some states and the
 * latest events. Each chunk comes here first, so a file that was lost or has fallen behind can be
 * made good. For the writer's thread. */
#pragma once

#include "interpose/writer/pieces.h"

/* Returns false without memory. */
bool backlog_set_up(void);

/* Compresses at most a ring's worth of records into a chunk of the current epoch. Returns its size,
 * or 0 if the journal has had to give up. It is kept or dropped as a chunk with the magic
 * `kept_as`. */
size_t backlog_add(uint32_t magic, uint32_t kept_as, uint64_t position, const void *records,
                   size_t size);

/* The sum of the chunks that were added since the last call. */
uint64_t backlog_take_sum(void);

/* Drops what matters least, so that the rest suits a file of at most `cap_bytes`. */
void backlog_thin(uint64_t cap_bytes);

/* The chunks that it still has, from that number on. They are numbered from 0. Valid until the
 * backlog next changes. */
struct pieces backlog_since(uint64_t number);
