/* How much the tracer may write. Each returns UINT64_MAX if there is no limit to be seen. */
#pragma once

#include <stdint.h>

/* The free bytes of a file's or a folder's disk, less the last of them, which are the program's. */
uint64_t disk_room_of_file(int fd);
uint64_t disk_room_of_folder(const char *path);

/* The process's limit on a file's size. A write past it would raise SIGXFSZ. */
uint64_t disk_file_limit(void);
