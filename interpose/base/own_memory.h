/* The process's memory as a file, in which a bad address is only a failed read. */
#pragma once

/* Returns a descriptor, or -1. Close either soon: a fork waits for that, since its child could
 * otherwise read this process's memory. */
int own_memory_open(void);
void own_memory_close(int fd);
