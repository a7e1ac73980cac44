/* What the simulated driver's files share. One lock guards all of it: an export starts with ENTER,
 * and everything declared here expects the lock to be held. */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include <sys/queue.h>

#include "../common/entry_points.h"
#include "../common/ledger.h"

#define TRY(call)                  \
    do {                           \
        CUresult tried = (call);   \
        if (tried != CUDA_SUCCESS) \
            return tried;          \
    } while (0)

#define REQUIRE(condition, error)      \
    do {                               \
        if (!(condition))              \
            return CUDA_ERROR_##error; \
    } while (0)

/* Holds the lock to the end of the function; fails before cuInit, after a fork and at exit. */
#define ENTER()                                                               \
    __attribute__((cleanup(driver_unlock))) CUresult entered = driver_lock(); \
    TRY(entered)

#define ALIGNMENT_BYTES 512
#define LARGEST_REQUEST_BYTES ((size_t)1 << 60) /* keeps rounding from overflowing */

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static inline void *as_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* device.c. A `device` is the process's own ordinal, and a `gpu` the machine's. */

CUresult driver_lock(void);
void driver_unlock(const CUresult *unused);
CUresult device_check(CUdevice device);
int device_gpu(CUdevice device);
CUresult location_gpu(CUmemLocation location, int *gpu);
CUdevice location_device(CUmemLocation location); /* of one that is on a GPU */

/* handles.c: the objects behind opaque handles, so that a stale handle is an error. */

enum handle_kind {
    HANDLE_CONTEXT,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_ARRAY,
    HANDLE_POOL,
    HANDLE_BACKING,
    HANDLE_GRAPH,
    HANDLE_GRAPH_EXEC,
};

/* Both return zeroed memory, and abort if the host has none. */
void *host_allocate(size_t bytes);
void *handle_new(enum handle_kind kind, size_t bytes);
bool handle_is(const void *handle, enum handle_kind kind);
void handle_delete(void *handle);

/* context.c */

struct CUctx_st {
    CUdevice device;
    unsigned long long id;
    bool active;
    bool primary;
    unsigned references;
    uint64_t own_bytes; /* that it takes of its GPU, with no allocation */
};

CUresult context_current(CUcontext *context);

/* blocks.c: every address that the driver has handed out. */

enum block_kind {
    BLOCK_PLAIN,
    BLOCK_MANAGED,
    BLOCK_PINNED,
    BLOCK_REGISTERED,
    BLOCK_IMPORTED,
    BLOCK_POOL,
    BLOCK_GRAPH,
    BLOCK_MAPPING,
};

struct block {
    CUdeviceptr address;
    size_t bytes;
    enum block_kind kind;
    CUdevice device;
    int gpu;
    CUcontext context; /* NULL for the kinds that outlive contexts */
    union {
        struct page *page;       /* PLAIN, if small */
        CUmemoryPool pool;       /* POOL */
        struct backing *backing; /* MAPPING */
        struct {
            CUipcMemHandle handle;
            unsigned references;
        } imported;
        struct {
            CUgraph owner; /* NULL once the graph is gone */
            bool launched; /* and not freed since */
        } graph;
    };
    LIST_ENTRY(block) link;
};

LIST_HEAD(block_list, block);
extern struct block_list all_blocks;

/* Page-aligned, untouched host memory that stands for device memory. Returns 0 on failure. */
CUdeviceptr addresses_take(size_t bytes, size_t alignment, int protection);
void addresses_give_back(CUdeviceptr address, size_t bytes);

struct block *block_add(struct block block);
struct block *block_overlapping(CUdeviceptr address, size_t bytes);
struct block *block_at(CUdeviceptr address);
void block_remove(struct block *block);

/* memory.c and arrays.c */

CUresult memory_free(struct block *block);
void memory_free_context(CUcontext context);
void arrays_free_context(CUcontext context);

/* pools.c */

void pool_free(struct block *block);
void pools_synchronize(void);

/* streams.c */

struct CUstream_st {
    CUcontext context;
    bool blocking;
    struct capture *capture;
    LIST_ENTRY(CUstream_st) link; /* among its capture's streams */
};

/* Turns a program's stream, which may be a default one, into an object. */
CUresult stream_resolve(CUstream *stream);

/* As stream_resolve, for a call that queues work; gives the graph being captured, or NULL. */
CUresult stream_queue(CUstream *stream, CUgraph *graph);

/* capture.c. The checks invalidate the captures that a call breaks. */

CUresult capture_check_unsafe_call(void);
CUresult capture_check_wait_for_context(CUcontext context);
CUresult capture_check_wait(struct capture *capture);
CUresult capture_check_legacy_stream(CUcontext context);
CUresult capture_graph(const struct capture *capture, CUgraph *graph);
uint64_t capture_id(const struct capture *capture);
struct capture *capture_find(uint64_t id);
void capture_join(struct capture *capture, CUstream stream);
void capture_forget_stream(CUstream stream);

/* graphs.c */

CUresult graph_add_allocation(CUgraph graph, CUdevice device, size_t bytes, CUdeviceptr *address);
CUresult graph_add_free(CUgraph graph, CUdeviceptr address);
CUresult graph_free(struct block *block);

#endif
