/* A process's arguments as /proc has them. They are not redacted, and must never be recorded. */
#pragma once

#include <sys/types.h>

struct arguments {
    char **words;
    int count; /* 0 if they cannot be read */
};

/* `pid` 0 is this process. A word that is too long to be kept, and the end of a very long command,
 * come as REDACTED. */
struct arguments arguments_of(pid_t pid);
void arguments_free(struct arguments *arguments);

/* Returns 0 if it has none that can be seen. */
pid_t arguments_parent_of(pid_t pid);
