/* Compresses records into chunks, and stores them. For the writer's thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns false without memory. */
bool chunks_set_up(void);

/* Takes at most a ring's worth of records. Returns false if the journal has had to give up. */
bool chunks_write(uint32_t magic, uint64_t position, const void *records, size_t size);
