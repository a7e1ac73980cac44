/* Hashes each frame's code, instruction and class, from the outermost inward. A trail remembers the
 * last stack. Its frames are still compared, since any may have been reused, but that needs no
 * hashing, and the processor can fetch them all at once. */
#include "interpose/stacks/python/fingerprint.h"

#include <stdatomic.h>

#include "common/base/hash.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/sharded_counter.h"

typedef void destructor(void *object);

/* Sets of addresses, which may have false members. */
static _Atomic uint64_t watched[1024], reused[64];

/* Live code whose address identifies it, so that the walk need not touch it. One page. */
enum {
    FAMILIAR_COUNT = 512,
    HAS_SELF = 1, /* is added to the address */
};
static _Alignas(4096) _Atomic uintptr_t familiar[FAMILIAR_COUNT];
static _Atomic(destructor *) real_destructor;
static _Atomic uint64_t destroyed_count HOT;

enum {
    TRAIL_FRAMES = 255,
    TRAIL_HINTS = 256,
    NO_SELF = 1, /* the class of a method that has deleted it */
};

struct footprint {
    const void *frame;
    uintptr_t place; /* its code and instruction */
    uint64_t class;  /* 0 unless it is a method */
    uint64_t hash;   /* of the stack so far */
};

/* Any thread may use any trail: it reads a frame only once its own stack has led there. */
static struct trail {
    _Alignas(64) _Atomic bool is_taken;
    uint8_t depth;
    uint64_t destroyed_count;
    uint8_t hints[TRAIL_HINTS];                             /* a frame's depth, by its address */
    _Alignas(32) struct footprint prints[1 + TRAIL_FRAMES]; /* the first stands for no frame */
} trails[SHARD_COUNT];

#define WORD_OF(set, code) (set)[((uintptr_t)(code) >> 12) % (sizeof(set) / sizeof *(set))]
#define BIT_OF(code) ((uintptr_t)(code) >> 6 & 63)
#define CONTAINS(set, code) \
    (atomic_load_explicit(&WORD_OF(set, code), memory_order_relaxed) >> BIT_OF(code) & 1)
#define INSERT(set, code) (WORD_OF(set, code) |= (uint64_t)1 << BIT_OF(code))

/* Code is in either of two neighbouring slots, or in neither. */
INLINE _Atomic uintptr_t *slots_of(const void *code)
{
    return &familiar[((uintptr_t)code * 0x9e3779b97f4a7c15U >> 32) % (FAMILIAR_COUNT / 2) * 2];
}

/* Returns 0 or HAS_SELF if the code is familiar, and something larger if not. */
INLINE uintptr_t recall(const void *code)
{
    uintptr_t one = atomic_load_explicit(slots_of(code), memory_order_relaxed) ^ (uintptr_t)code;
    uintptr_t other =
        atomic_load_explicit(slots_of(code) + 1, memory_order_relaxed) ^ (uintptr_t)code;
    return one < other ? one : other;
}

static void destroy_code(void *code)
{
    for (int way = 0; way < 2; way++)
        if ((slots_of(code)[way] ^ (uintptr_t)code) <= HAS_SELF)
            slots_of(code)[way] = 0;
    if (CONTAINS(watched, code))
        INSERT(reused, code);
    destroyed_count++;
    real_destructor(code);
}

static destructor **destructor_of(const void *type)
{
    return (destructor **)((const char *)type + TYPE_DESTRUCTOR);
}

/* A forked child inherits the wrapper, and all that it has noted. */
void fingerprint_set_up(const struct interpreter *in)
{
    destructor *real = __atomic_load_n(destructor_of(in->code_type), __ATOMIC_SEQ_CST),
               *none = NULL;
    if (atomic_compare_exchange_strong(&real_destructor, &none, real))
        __atomic_compare_exchange_n(destructor_of(in->code_type), &real, destroy_code, false,
                                    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void fingerprint_watch_frames(const struct interpreter *in, const void *top)
{
    for (const void *frame = top; frame; frame = POINTER(frame, in->layout.frame_previous))
        INSERT(watched, code_of(in, frame));
}

/* A file's name may have no cached hash, and generated ones differ near their ends. */
static uint64_t hash_names(const struct interpreter *in, const void *code, uint64_t hash)
{
    const void *file = POINTER(code, in->layout.code_file);
    const char *characters = characters_of(in, file);
    uint64_t width = FIELD(unsigned, file, STRING_STATE) >> STRING_KIND_SHIFT & 7;
    uint64_t size = characters ? width * FIELD(uint64_t, file, OBJECT_SIZE) : 0,
             tail = size < 32 ? size : 32;
    hash = hash_mix(hash, FIELD(uint32_t, code, in->layout.code_first_line));
    hash = hash_mix(hash, FIELD(uint64_t, POINTER(code, in->layout.code_name), STRING_HASH) +
                              (uintptr_t)file);
    return tail ? hash_mix(hash, hash_bytes(characters + size - tail, tail)) : hash;
}

/* A method's `self` or the cell that holds it, or NULL. */
INLINE const void *self_of(const struct interpreter *in, const void *frame, const void *code)
{
    const void *reference = POINTER(frame, in->layout.frame_locals);
    if (in->layout.minor >= 14)
        return (uintptr_t)reference & 2 /* a tagged integer */ ? NULL : untagged(reference);
    if (in->layout.minor < 11 && !reference)
        return old_cell_of_self(in, frame, code);
    return reference;
}

INLINE uint64_t chain(uint64_t hash, uint64_t word)
{
    return ((hash << 29 | hash >> 35) ^ word) * 0x9e3779b97f4a7c15U;
}

__attribute__((noinline, cold)) static uint64_t hash_name_of(const void *type)
{
    const char *name = POINTER(type, TYPE_NAME);
    return name ? hash_bytes(name, strlen(name)) : 0;
}

/* A class that takes a freed one's place has another version, unless both have none. */
INLINE uint64_t class_key(const struct interpreter *in, const void *self)
{
    if (__builtin_expect(!self, 0))
        return NO_SELF;
    const void *type = POINTER(self, OBJECT_TYPE);
    if (type == in->cell_type && POINTER(self, CELL_VALUE))
        type = POINTER(POINTER(self, CELL_VALUE), OBJECT_TYPE);
    uint64_t version = FIELD(uint32_t, type, TYPE_VERSION_TAG);
    return (uintptr_t)type + (__builtin_expect(version != 0, 1) ? version << 32 : hash_name_of(type));
}

/* Since 3.11 an instruction is an address within its code. */
INLINE uintptr_t place_of(const struct interpreter *in, const void *frame)
{
    if (in->layout.minor >= 11)
        return FIELD(uintptr_t, frame, in->layout.frame_instruction);
    return (uintptr_t)code_of(in, frame) +
           ((uint64_t)FIELD(uint32_t, frame, in->layout.frame_instruction) << 40);
}

struct meeting {
    uint64_t hash;
    uintptr_t flags;
};

__attribute__((noinline, cold)) static struct meeting
meet(const struct interpreter *in, const void *frame, uint64_t hash, bool is_watching)
{
    const void *code = code_of(in, frame);
    uintptr_t flags = has_self(in, code) ? HAS_SELF : 0;
    if (CONTAINS(reused, code) || !is_watching) {
        int line = in->address_to_line(code, instruction_of(in, frame, code));
        return (struct meeting){hash_mix(hash_names(in, code, hash), (uint64_t)line), flags};
    }
    /* Only this thread's own code may be written, since any other can be freed meanwhile. */
    _Atomic uintptr_t *slots = slots_of(code);
    slots[slots[0] && (!slots[1] || hash_mix(hash, slots[0] + slots[1]) >> 63)] =
        (uintptr_t)code + flags;
    return (struct meeting){hash, flags};
}

struct walker {
    const struct interpreter *in, *known; /* the first has a constant layout, and no functions */
    bool is_watching;
};

INLINE struct footprint tread(struct walker walker, const void *frame, uint64_t hash)
{
    const struct interpreter *in = walker.in;
    struct footprint print = {frame, place_of(in, frame), 0, hash};
    const void *code = running_code(in, frame);
    if (in->layout.minor >= 12 && !code)
        return print;
    struct meeting met = {hash, recall(code)};
    if (__builtin_expect(met.flags > HAS_SELF || !walker.is_watching, 0))
        met = meet(walker.known, frame, hash, walker.is_watching);
    print.hash = chain(met.hash, (uintptr_t)code + (print.place << 47 | print.place >> 17));
    if (met.flags) {
        print.class = class_key(in, self_of(in, frame, code));
        print.hash = chain(print.hash, print.class);
    }
    return print;
}

/* `print` is of a live frame. Returns the innermost from there outward that has changed, or has
 * another caller; or `none`, the first of the trail. */
INLINE const struct footprint *retrace(const struct interpreter *in, const struct footprint *print,
                                       const struct footprint *none)
{
    const void *last_self = NULL;
    uint64_t last_class = NO_SELF;
    for (; print > none; print--) {
        const void *frame = print->frame;
        if ((place_of(in, frame) ^ print->place) |
            (FIELD(uintptr_t, frame, in->layout.frame_previous) ^ (uintptr_t)print[-1].frame))
            break;
        if (!print->class)
            continue;
        const void *self = self_of(in, frame, code_of(in, frame));
        if (self != last_self)
            last_class = class_key(in, last_self = self);
        if (last_class != print->class)
            break;
    }
    return print;
}

INLINE uint8_t *hint_of(struct trail *trail, const void *frame)
{
    return &trail->hints[chain(0, (uintptr_t)frame) / (UINT64_MAX / TRAIL_HINTS + 1)];
}

/* Returns NULL if the stack is too deep. */
INLINE const struct footprint *follow(struct walker walker, struct trail *trail, const void *frame)
{
    const struct interpreter *in = walker.in;
    const void *changed[TRAIL_FRAMES];
    size_t count = 0, depth = 0;
    for (; frame; frame = POINTER(frame, in->layout.frame_previous)) {
        size_t hint = *hint_of(trail, frame);
        const struct footprint *print = &trail->prints[hint], *other = print;
        if (hint <= trail->depth && print->frame == frame &&
            (other = retrace(in, print, trail->prints)) == trail->prints) {
            depth = hint;
            break;
        }
        if (count + (size_t)(print - other) >= TRAIL_FRAMES)
            return NULL;
        for (; print > other; frame = (--print)->frame)
            changed[count++] = frame;
        changed[count++] = frame;
    }
    if (depth + count > TRAIL_FRAMES)
        return NULL;
    for (; count--; depth++) {
        trail->prints[depth + 1] = tread(walker, changed[count], trail->prints[depth].hash);
        *hint_of(trail, changed[count]) = (uint8_t)(depth + 1);
    }
    trail->depth = (uint8_t)depth;
    return &trail->prints[depth];
}

/* With no trail. The same stack then has another fingerprint, which leads to the same id. */
__attribute__((noinline, cold)) static uint64_t walk_whole(const struct interpreter *in,
                                                           const void *frame, bool is_watching)
{
    uint64_t hash = 1;
    for (; frame; frame = POINTER(frame, in->layout.frame_previous))
        hash = tread((struct walker){in, in, is_watching}, frame, hash).hash;
    return hash;
}

/* This runs for every tensor, so `layout` is a constant in each copy of it. */
INLINE uint64_t walk(const struct interpreter *known, const struct python_layout *layout,
                     const void *top, uint64_t seed)
{
    const struct interpreter *in = &(struct interpreter){*layout, .code_type = known->code_type,
                                                         .cell_type = known->cell_type};
    struct trail *trail = &trails[shard_of_thread()];
    /* Another tool may have put its own destructor there. */
    bool is_watching =
        __atomic_load_n(destructor_of(in->code_type), __ATOMIC_RELAXED) == destroy_code;
    if (!is_watching || atomic_exchange_explicit(&trail->is_taken, true, memory_order_acquire))
        return hash_mix(seed, walk_whole(known, top, is_watching));
    uint64_t destroyed = atomic_load_explicit(&destroyed_count, memory_order_relaxed);
    if (trail->destroyed_count != destroyed)
        trail->depth = 0;
    trail->destroyed_count = destroyed;
    const struct footprint *print = follow((struct walker){in, known, true}, trail, top);
    uint64_t hash = print ? print->hash : walk_whole(known, top, true);
    atomic_store_explicit(&trail->is_taken, false, memory_order_release);
    return hash_mix(seed, hash);
}

/* A thread that held one is gone. */
static void release_trails(void)
{
    for (struct trail *trail = trails; real_destructor && trail < trails + SHARD_COUNT; trail++)
        if (trail->is_taken) {
            trail->depth = 0;
            trail->is_taken = false;
        }
}
AT_FORK_CALL(release_trails);

uint64_t fingerprint_frames(const struct interpreter *in, const void *top, uint64_t seed)
{
    /* clang-format off */
    switch (in->layout.minor - python_layouts[0].minor) {
    case 0: return walk(in, &python_layouts[0], top, seed);
    case 1: return walk(in, &python_layouts[1], top, seed);
    case 2: return walk(in, &python_layouts[2], top, seed);
    case 3: return walk(in, &python_layouts[3], top, seed);
    case 4: return walk(in, &python_layouts[4], top, seed);
    case 5: return walk(in, &python_layouts[5], top, seed);
    case 6: return walk(in, &python_layouts[6], top, seed);
    default: return walk(in, &in->layout, top, seed);
    }
    /* clang-format on */
}
