/* The layout of a .vlmt file. docs/development/format.md explains it. All integers are
 * little-endian. */
#ifndef VLMTRACE_FORMAT_H
#define VLMTRACE_FORMAT_H

#include <stdint.h>

#define VLMT_MAGIC "VLMTRACE"
#define VLMT_VERSION 2
#define VLMT_SUFFIX ".vlmt"

/* The last three kinds of chunk repeat what earlier events say, for a reader that lacks or skips
 * those. */
#define VLMT_EVENTS_MAGIC 0x4b4e4843U      /* "CHNK" */
#define VLMT_DEFINITIONS_MAGIC 0x53464544U /* "DEFS" */
#define VLMT_STATE_MAGIC 0x54415453U       /* "STAT" */
#define VLMT_SUMMARY_MAGIC 0x4d4d5553U     /* "SUMM" */

enum {
    VLMT_LAUNCH_ID_SIZE = 64,
    VLMT_MAX_CHUNK_BYTES = 4 << 20, /* of records, in a chunk or in the journal */
    VLMT_MAX_TEXT_BYTES = 64 << 10,
    VLMT_MAX_CHECKPOINT_BYTES = 8 << 20, /* of one file's header */
    VLMT_MAX_ID = 1 << 20, /* string, frame and stack ids are below this; 0 means none */
    VLMT_MAX_STACK_DEPTH = 1024,
    VLMT_MAX_DEVICES = 64,
};

/* Bits of `ending`. A process with no VLMT_EXITED is still running, or was killed. */
enum {
    VLMT_EXITED = 1,   /* exit_status is valid */
    VLMT_STOPPED = 2,  /* the tracer could write no more, and the program went on */
    VLMT_THINNED = 4,  /* the file reached its cap, and some chunks of events were removed */
    VLMT_RAN_OUT = 8,  /* a request failed, and its thread has not got over that */
    VLMT_RESUMED = 16, /* it was lost or could not be written, and was then made good from memory */
    VLMT_SENT_NO_SIGNAL = 32, /* it exited, and had signalled no other process to stop */
};

enum {
    VLMT_IS_ROOT = 1,               /* the launch's first process */
    VLMT_IS_COPY = 2,               /* written by `vlmtrace pack` */
    VLMT_WAS_RUNNING = 4,           /* when it was copied */
    VLMT_MAY_HAVE_BEEN_RUNNING = 8, /* what was copied was a copy itself, with no ending */
};

struct vlmt_header {
    char magic[8];
    uint32_t version;
    uint32_t pid;
    uint64_t start_time_us; /* since 1970, UTC; every other time counts from here */
    char launch[VLMT_LAUNCH_ID_SIZE];
    uint32_t flags;
    uint32_t checksum; /* of the fields above */

    /* The writer updates these in place. A position counts the bytes of records ever written. Since
     * version 2 the top 16 bits of each 8 bytes are a check. */
    uint64_t chunks_end;
    uint64_t journal_offset; /* 0 once the journal is gone */
    uint64_t journal_size;
    uint64_t journal_start; /* the first position that is in no chunk */
    uint64_t journal_end;
    uint64_t alive_us; /* when the process was last known to live */
    int32_t exit_status;
    uint32_t ending;
    uint64_t
        journal_seal;  /* version 1: a count of the journal's first bytes, over their checksum */
    uint64_t file_id;  /* tells the file that the process wrote from a copy */
    uint64_t rewrites; /* how often the chunks have been written from the start */
    uint64_t reserved[10];
};

/* Precedes one zstd frame, which has a checksum of its own. */
struct vlmt_chunk {
    uint32_t magic;
    uint32_t packed_bytes;
    uint64_t position;
    uint32_t record_bytes;
    uint32_t checksum; /* of the fields above */
};

/* A record is its type, a count of fields, that many unsigned LEB128 numbers and, if the count has
 * VLMT_HAS_TEXT set, a length and that many bytes. */
enum {
    VLMT_HAS_TEXT = 0x80
};

enum vlmt_record_type {
    VLMT_CLOCK = 1,
    VLMT_TICK,
    VLMT_THREAD,
    VLMT_STRING,
    VLMT_FRAME,
    VLMT_STACK,
    VLMT_INFO,
    VLMT_RULES,
    VLMT_NOTE,
    VLMT_MARK,
    VLMT_DEVICE,
    VLMT_ALLOC,
    VLMT_FREE,
    VLMT_FREE_FAILED,
    VLMT_MAP,
    VLMT_UNMAP,
    VLMT_RETAIN,
    VLMT_TENSOR,
    VLMT_TENSOR_FREE,
    VLMT_FAILURE,
    VLMT_READING,
    VLMT_POOL,
    VLMT_GRAPH_MEMORY,
    VLMT_CONTEXT,
    VLMT_CONTEXT_END,
    VLMT_CAPTURE,
    VLMT_CAPTURE_END,
    VLMT_CHECKPOINT,
    VLMT_VISIBLE,
    VLMT_NEIGHBOUR,
    VLMT_NEIGHBOURS,
    VLMT_HOST,
    VLMT_STATE,
    VLMT_BIRTH,
    VLMT_LIVE_BLOCK,
    VLMT_LIVE_RANGE,
    VLMT_LIVE_TENSOR,
    VLMT_STATE_END,
    VLMT_PASS,
    VLMT_LOAD,
    VLMT_ARGUMENT,
    VLMT_OPTIMIZER,
    VLMT_MODEL_FILE,
    VLMT_RAISE,
    VLMT_INPUT,
    VLMT_STRETCH,
    VLMT_PHASES,
    VLMT_POINT,
    VLMT_MODULE,
};

/* Flags of a stretch. */
enum {
    VLMT_IS_EVENTFUL = 1, /* its summary cannot stand for it */
    VLMT_HAS_FAILURE = 2,
    VLMT_HAS_RAISE = 4,
    VLMT_HAS_PASS = 8,
    VLMT_HAS_PEAK = 16,        /* more was held than ever before */
    VLMT_HAS_RISE = 32,        /* a phase rose further above its floor than ever before */
    VLMT_HAS_PHASE_PEAK = 256, /* shifted left by a phase: that had more than ever before */
};

/* A summary packs a phase into a number as its remainder by this. */
enum {
    VLMT_PHASE_CODES = 32
};

/* The kind of an input, and its flags. */
enum vlmt_input_kind {
    VLMT_IMAGE = 1,
    VLMT_VIDEO,
    VLMT_AUDIO,
    VLMT_TEXT,
};
enum {
    VLMT_HAD_SUCCEEDED = 1, /* it is not the one that failed, but the largest before it */
    VLMT_IS_MIXED = 2,      /* its items differ in size */
};

/* Flags of a live block or tensor. */
enum {
    VLMT_IS_CAPTURED = 1, /* made during a graph capture */
    VLMT_IS_CARVED = 2,   /* a block that has held a tensor */
    VLMT_IS_ORPHAN = 4,   /* a tensor that was made outside every block */
};

/* The status of a failure for lack of memory. Other values are the vendor's own. */
enum {
    VLMT_OUT_OF_MEMORY = 2
};

enum vlmt_frame_kind {
    VLMT_FRAME_NATIVE,
    VLMT_FRAME_PYTHON,
    VLMT_FRAME_PHASE,    /* no code: `function` is a phase that overrides the rules */
    VLMT_FRAME_AUTOGRAD, /* no code: `line` is 1 if PyTorch's grad mode was on, and 0 if not */
};

/* Flags of an argument. */
enum {
    VLMT_REQUIRES_GRAD = 1
};

/* Flags of a module. */
enum {
    VLMT_IS_UNFILLED = 1, /* some of it is on the meta device */
    VLMT_IS_IN_EVAL = 2,
    VLMT_IS_PRETRAINED = 4, /* it names the checkpoint that it was read from */
};

enum vlmt_memory {
    VLMT_PLAIN,
    VLMT_MANAGED,
    VLMT_POOLED,
    VLMT_ARRAY,
    VLMT_VMM,
    VLMT_PINNED,
    VLMT_VMM_HOST,
    VLMT_POOLED_HOST,
    VLMT_REGISTERED,
    /* Only in failures: */
    VLMT_TORCH,   /* PyTorch's allocator gave up */
    VLMT_UNSIZED, /* a context, a module, a graph or a mapping */
    VLMT_ADDRESSES,
    VLMT_MEMORY_COUNT,
};

/* One number can be an address and a handle at once, so a free says which it means. */
enum vlmt_space {
    VLMT_SPACE_DEVICE,
    VLMT_SPACE_HOST,
    VLMT_SPACE_ARRAY,
    VLMT_SPACE_HANDLE
};

#endif
