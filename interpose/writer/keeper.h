/* Sees to it that there is a trace file, and that it has the backlog's chunks. After trouble it
 * says so once, and keeps trying: it goes on where the file left off, or writes the file anew.
 * For the writer's thread, once that runs. */
#pragma once

#include "interpose/journal/ring_file.h"

struct keeper_config {
    const char *folder;        /* borrowed; NULL if its path is too long */
    struct vlmt_header header; /* the fields that never change */
    uint64_t cap_bytes;
    bool may_map;
};

/* Opens the journal, and tries to make the file. Returns false without memory. */
bool keeper_set_up(const struct keeper_config *config, sem_t *wake);

/* Deletes the file, which will not be used after all. */
void keeper_abandon(void);

enum urgency {
    URGENCY_ROUTINE,
    URGENCY_HEALTHY_EXIT, /* worth one more try, but not a new file */
    URGENCY_FAILURE,      /* worth even the file's older events, if there is no other room */
};

/* Call often: looks for trouble, and tries to get over it. */
void keeper_tend(enum urgency urgency);

/* Writes what is new in the backlog, which has every record before `start`. */
void keeper_write(struct stream_point start, bool is_last);

/* The file's path while events reach it, and otherwise NULL. */
const char *keeper_path(void);

/* The cap that the free space allows now. */
uint64_t keeper_cap_bytes(void);
