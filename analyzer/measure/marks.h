/* The marks that the program set. */
#pragma once

#include "analyzer/replay/replay.h"

struct mark {
    const char *name;
    uint64_t time_us, used_bytes; /* by its process, on all GPUs */
    uint32_t pid;
};

/* The latest, oldest first. */
struct marks {
    struct mark items[16];
    size_t count;
};

struct observer marks_observer(struct marks *marks);
