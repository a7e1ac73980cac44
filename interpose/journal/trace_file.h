/* A file of the tracer's own, inside a program that may close or reuse any descriptor.
 * Functions that return int give 0 or errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct trace_file {
    _Atomic(const char *) path; /* borrowed; NULL if there is no file */
    _Atomic int fd;
    _Atomic uint64_t device, inode;
};

/* `path` must not exist. The file stays locked until it is closed. */
int trace_file_create(struct trace_file *file, const char *path);

/* A descriptor that is still the file's, or -1. */
int trace_file_descriptor(struct trace_file *file);

/* Whether its path still leads to it. */
bool trace_file_is_in_place(const struct trace_file *file);

/* Takes up the path that the file has been renamed to. */
void trace_file_follow(struct trace_file *file);

/* Raises no SIGXFSZ. Safe in a signal handler. */
int trace_file_write(struct trace_file *file, const void *data, size_t size, uint64_t offset);

/* Whether a write to reserved space cannot fail, and so cannot raise SIGBUS through a mapping. */
bool trace_file_is_safe_to_map(struct trace_file *file);

/* Reserves and maps, in place of `where` unless that is NULL. Returns NULL with errno set. */
void *trace_file_map(struct trace_file *file, uint64_t offset, size_t size, void *where);

void trace_file_close(struct trace_file *file);
