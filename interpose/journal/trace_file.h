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

/* Makes `file` the one that `other` was, though a signal handler may be using it. */
void trace_file_take_over(struct trace_file *file, struct trace_file *other);

/* A descriptor that is still the file's, or -1. */
int trace_file_descriptor(struct trace_file *file);

/* Call when its mappings are gone. If the program closed its descriptor, they held the lock. */
void trace_file_lock(struct trace_file *file);

/* Whether its path still leads to it. */
bool trace_file_is_in_place(const struct trace_file *file);

/* Where it is now. A new name in the same folder is taken up, if that is still a trace's name. */
enum whereabouts {
    FILE_IS_THERE,
    FILE_IS_MOVED,
    FILE_IS_DELETED
};
enum whereabouts trace_file_follow(struct trace_file *file);

/* Raises no SIGXFSZ. Safe in a signal handler. */
int trace_file_write(struct trace_file *file, const void *data, size_t size, uint64_t offset);

/* Returns false unless all of it is there. */
bool trace_file_read(struct trace_file *file, void *out, size_t size, uint64_t offset);

/* Makes it at least `end` bytes long, unless that would take the last of the disk. Sets
 * *is_reserved if the bytes from `start` on are then sure to be writable through a mapping. */
int trace_file_grow(struct trace_file *file, uint64_t start, uint64_t end, bool *is_reserved);

/* Makes it no longer than `end`. */
void trace_file_cut(struct trace_file *file, uint64_t end);

/* Maps a part in place of the memory at `where`. */
int trace_file_map(struct trace_file *file, uint64_t offset, size_t size, void *where);

void trace_file_close(struct trace_file *file);
