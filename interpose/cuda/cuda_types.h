/* The parts of CUDA's public interface that the tracer reads, so that it builds with no toolkit.
 * A structure that is only read through a pointer stops after the last field that matters.
 * tests/abi checks all of this against NVIDIA's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CU_DEINITIALIZED = 4,
    CU_CAPTURE_WRONG_THREAD = 908,

    CU_LOOKUP_LEGACY_STREAM = 1,
    CU_LOOKUP_PER_THREAD_STREAM = 2,
    CU_PER_THREAD_STREAM = 2,
    CU_RELAXED_CAPTURE = 2,

    CU_LOCATION_DEVICE = 1,
    CU_LOCATION_LOCALITY_DOMAIN = 6, /* a part of a device, whose ordinal is the id's first byte */
    CU_ALLOCATION_MANAGED = 2,
    CU_POOL_RESERVED_BYTES = 5,
    CU_GRAPH_RESERVED_BYTES = 2,
    CU_GRAPH_ALLOC_NODE = 10,
    CU_POINTER_DEVICE = 9,
    CU_DEVICE_INTEGRATED = 18,

    CU_ARRAY_LAYERED = 0x01,
    CU_ARRAY_CUBEMAP = 0x04,
    CU_ARRAY_SPARSE = 0x40,
    CU_ARRAY_DEFERRED = 0x80,
};

/* How both CUmemAllocationProp and CUmemPoolProps begin. */
struct cu_properties {
    int type, handle_types;
    int location_type, location_id;
};

struct cu_array_2d {
    size_t width, height;
    int format;
    unsigned channels;
};

struct cu_array_3d {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
};

struct cu_channels {
    int x_bits, y_bits, z_bits, w_bits;
};

struct cu_extent {
    size_t width, height, depth;
};

struct cu_pitched {
    void *address;
    size_t pitch;
};
