/* The allocations that every route makes: 3 taken, 1 freed, 6 MiB left, 8 MiB at the peak. */
#ifndef PATTERN_H
#define PATTERN_H

#include "check.h"
#include <sim_cuda.h>

/* `take` and `give_back` are calls that use `block` and `size_bytes`. */
#define PATTERN(type, take, give_back)                               \
    do {                                                             \
        static const size_t sizes_bytes[] = {5 * MIB, 3 * MIB, MIB}; \
        for (size_t step = 0; step < COUNT(sizes_bytes); step++) {   \
            size_t size_bytes = sizes_bytes[step];                   \
            type block;                                              \
            MUST(take);                                              \
            if (step == 1)                                           \
                MUST(give_back);                                     \
        }                                                            \
    } while (0)

typedef CUresult allocate_function(CUdeviceptr *, size_t);
typedef CUresult free_function(CUdeviceptr);
typedef CUresult allocate_async_function(CUdeviceptr *, size_t, CUstream);
typedef CUresult free_async_function(CUdeviceptr, CUstream);

static inline void pattern_through(allocate_function *take, free_function *give_back)
{
    PATTERN(CUdeviceptr, take(&block, size_bytes), give_back(block));
}

static inline void async_pattern_through(allocate_async_function *take,
                                         free_async_function *give_back)
{
    PATTERN(CUdeviceptr, take(&block, size_bytes, NULL), give_back(block, NULL));
}

#endif
