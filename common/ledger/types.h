/* The data of a ledger. Outside this folder, include ledger.h. */
#pragma once

#include "common/labels/catalog.h"

struct usage {
    uint64_t phase_bytes[PHASE_COUNT];
    uint64_t cached_bytes;  /* held by an allocator or a pool, and used by nothing */
    uint64_t held_bytes;    /* all of the above */
    uint64_t managed_bytes; /* the part that need not be on the GPU */
    uint64_t tensor_bytes;
    uint64_t pinned_bytes; /* the part of the cache that shares a block with a live tensor */
};

static inline uint64_t usage_in_use(const struct usage *usage)
{
    return usage->held_bytes - usage->cached_bytes;
}

static inline uint64_t usage_weights(const struct usage *usage)
{
    return usage->phase_bytes[PHASE_VISION_WEIGHTS] + usage->phase_bytes[PHASE_LLM_WEIGHTS] +
           usage->phase_bytes[PHASE_WEIGHTS] + usage->phase_bytes[PHASE_AUDIO_WEIGHTS];
}

/* Orders moments to find the peak. A caching allocator holds the same amount for a long time, and
 * the moment when most of that is in use tells most. */
static inline bool usage_exceeds(const struct usage *usage, const struct usage *other)
{
    if (usage->held_bytes != other->held_bytes)
        return usage->held_bytes > other->held_bytes;
    if (usage->tensor_bytes != other->tensor_bytes)
        return usage->tensor_bytes > other->tensor_bytes;
    return usage->cached_bytes < other->cached_bytes;
}

struct ledger_device {
    struct usage usage;
    uint64_t changes;            /* goes up with each change of the usage */
    uint64_t least_pinned_bytes; /* after any free, since the caller last set this */
    uint32_t uuid, name;         /* strings */
    uint64_t total_bytes;
    uint64_t graph_bytes;
    uint32_t graph_stack;
    bool is_integrated;
};

struct ledger_counts {
    uint64_t allocations, frees, live_bytes, peak_bytes; /* device memory, as requested */
    uint64_t tensors, tensor_live_bytes, tensor_peak_bytes;
    uint64_t pinned_live_bytes, pinned_peak_bytes;
    uint64_t whole_segments, paged_segments; /* that have held a tensor; pages are expandable */
};

/* When something was allocated. A wave is a run of allocations with no free among them. */
struct birth {
    uint64_t step, time_us;
    uint32_t wave;
};

/* Open addressing. The tensor ledger sees nearly every event, and this is three times as fast as
 * uthash, in half the memory. */
struct tensor_table {
    struct tensor *slots;
    size_t count, capacity;
};

struct holding;

enum {
    LEDGER_RANGE_HINTS = 8192,
    LEDGER_PAGE_SHIFT = 21
};

struct holding;

struct ledger_watch {
    void (*see)(const struct holding *holding, int sign, void *watcher);
    void *watcher;
    struct ledger_watch *next;
};

struct ledger {
    struct catalog catalog;
    struct ledger_device devices[VLMT_MAX_DEVICES];
    struct ledger_counts counts;
    bool is_inexact;       /* its figures may be wrong: a record made no sense, or... */
    bool is_out_of_memory; /* ...the ledger could not allocate, which is no fault of the trace */

    /* Signs of allocations that no hook saw. */
    uint64_t orphan_tensors, unknown_frees;

    struct label last_label; /* of the latest tensor */
    struct birth now;        /* the caller may keep its step and time up to date */

    /* If set, sees each tensor of weights, and may say whose they are. */
    enum phase (*match_weights)(void *matcher, enum phase phase, uint64_t bytes);
    void *weight_matcher;

    /* If set, sees what ledger_visit would, as it comes (1) and goes (-1); ignore the stranded
     * bytes. It is not told of graphs' own memory, of what a state ends, or of memory that goes
     * from under live tensors and comes back. */
    struct ledger_watch *watches;

    /* Private. */
    bool is_freeing, has_torch;
    uint64_t point_bytes[PHASE_COUNT]; /* of a point that is yet to come */
    uint64_t block_count, range_count;
    struct block *blocks; /* by address or handle */
    struct block *all_blocks;
    void *ranges; /* a tsearch tree of the device addresses that have memory behind them */
    struct range *range_hints[LEDGER_RANGE_HINTS]; /* by page */
    struct tensor_table tensors;
    uint64_t unbacked_bytes; /* of live tensors whose memory was unmapped */
    struct { /* the tensors of unsplit weights that were made since weights were last freed */
        uint64_t addresses[16];
        size_t count;
    } conversions;
    struct pool *pools;
    struct context *contexts;
    struct capture *captures;
    struct last_free *last_frees;
    struct restoration *restoration; /* while a state is being read */
};

struct holding {
    uint64_t bytes;
    uint32_t stack, device;
    struct label label;
    struct birth birth;
    uint64_t stranded_bytes; /* for ledger_visit: its share of the unused rest of its segment */
};

typedef void ledger_sink(const struct record *record, void *argument);
