/* How little each GPU had to spare, from some time on. */
#pragma once

#include "analyzer/measure/gauge.h"

struct tightest_gpu {
    struct usage usage;    /* when most was in use */
    uint64_t held_bytes;   /* the most, at any moment */
    uint64_t beyond_bytes; /* contexts and other processes: then, or at the end if that is more */
    struct gauge gauge;
};

struct tightest {
    uint64_t since_us;
    LIST(struct tightest_gpu) gpus; /* in the order of the replay's */
};

struct observer tightest_observer(struct tightest *tightest);
