/* Hashes each frame's code, instruction and class, from the outermost inward.
 *
 * A trail remembers the last stack, with the hash at each depth, so only the frames that changed
 * are hashed. The others are still compared, since any frame or object may have been reused. But
 * their addresses are known and the loops have no branches, so the cache misses overlap. */
#include "interpose/stacks/python/fingerprint.h"

#include <stdatomic.h>

#include "common/base/hash.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/sharded_counter.h"
#include "interpose/stacks/python/code_watch.h"

enum {
    TRAIL_FRAMES = 255,
    TRAIL_FACTS = 576, /* puts the usual part of a trail in one page */
    FACTS_A_FRAME = 5,
    HINT_BITS = 8,
};

/* A word that a hash depends on, and that is not in the head of a frame. It can be read while the
 * frames, and the facts that were noted before it, are as they were. */
struct fact {
    const uintptr_t *address;
    uintptr_t value;
};

struct footprint {
    const void *frame;
    uintptr_t instruction;
    uintptr_t self;        /* or its cell; 0 unless it is a method */
    uint64_t hash;         /* of the stack so far */
    struct fact *own_fact; /* the last that was noted so far */
};

/* Any thread may use any trail: it reads a frame only once its own stack has led there. */
static struct trail {
    _Alignas(4096) struct fact facts[TRAIL_FACTS]; /* from the end */
    _Atomic bool is_taken;
    uint8_t depth;
    uint64_t epoch;
    uint8_t hints[1 << HINT_BITS];             /* a frame's depth, by its address */
    struct footprint prints[1 + TRAIL_FRAMES]; /* the first stands for no frame */
} trails[SHARD_COUNT];

INLINE uintptr_t note(struct footprint *print, const void *object, size_t offset)
{
    const uintptr_t *address = &FIELD(uintptr_t, object, offset);
    *--print->own_fact = (struct fact){address, __atomic_load_n(address, __ATOMIC_RELAXED)};
    return print->own_fact->value;
}

/* A class that takes a freed one's place has another version, unless both have none. */
__attribute__((noinline, cold)) static uint64_t hash_unversioned(struct footprint *print,
                                                                 const void *type)
{
    const char *name = POINTER(type, TYPE_NAME);
    *print->own_fact = (struct fact){&FIELD(uintptr_t, type, OBJECT_TYPE), 0}; /* never holds */
    return name ? hash_bytes(name, strlen(name)) : 0;
}

/* Returns a method's `self` or its cell, or NULL. */
INLINE const void *note_self(const struct interpreter *in, struct footprint *print)
{
    const void *frame = print->frame;
    print->self = FIELD(uintptr_t, frame, in->layout.frame_locals);
    if (__builtin_expect(print->self != 0, 1))
        return print->self & 2 /* a tagged integer */ ? NULL : untagged((void *)print->self);
    size_t slot = in->layout.minor < 11 ? old_slot_of_self(in, code_of(in, frame)) : 0;
    return (const void *)note(print, frame, slot ? slot : in->layout.frame_locals);
}

/* `known` is the object whose class was noted last. A module's call has it in several frames. */
INLINE uint64_t note_class(const struct interpreter *in, struct footprint *print,
                           const void **known)
{
    const void *self = note_self(in, print);
    if (self && POINTER(self, OBJECT_TYPE) == in->cell_type)
        self = (const void *)note(print, self, CELL_VALUE);
    if (!self)
        return 0;
    struct fact *before = print->own_fact;
    const void *type = (const void *)note(print, self, OBJECT_TYPE);
    uint64_t version = (uint32_t)note(print, type, TYPE_VERSION_TAG);
    uint64_t key = (uintptr_t)type + (version ? version << 32 : hash_unversioned(print, type));
    print->own_fact = self == *known ? before : print->own_fact;
    *known = self;
    return key;
}

INLINE struct footprint tread(const struct interpreter *in, const struct footprint *caller,
                              const void *frame, bool has_epoch, const void **known)
{
    struct footprint print = {frame, FIELD(uintptr_t, frame, in->layout.frame_instruction), 0,
                              caller->hash, caller->own_fact};
    const void *code = running_code(in, frame);
    uint64_t place = print.instruction;
    if (in->layout.minor >= 12 && !code)
        return print;
    if (in->layout.minor < 11) { /* later, an instruction is an address within its code */
        note(&print, frame, in->layout.frame_code);
        place = (uint32_t)place;
    }
    struct code_identity identity = code_watch_identify(in, frame, has_epoch);
    print.hash =
        hash_chain(print.hash + identity.hash, (uintptr_t)code + (place << 47 | place >> 17));
    if (identity.has_self)
        print.hash = hash_chain(print.hash, note_class(in, &print, known));
    return print;
}

/* The footprint at `depth` is of a live frame. Returns the depth of the innermost from there
 * outward that has changed or has another caller, or 0. */
INLINE size_t retrace(const struct interpreter *in, const struct trail *trail, size_t depth)
{
    const struct python_layout layout = in->layout;
    const struct footprint *print = &trail->prints[depth];
    for (; print > trail->prints; print--) {
        const void *frame = print->frame;
        uintptr_t self = FIELD(uintptr_t, frame, layout.frame_locals);
        if ((FIELD(uintptr_t, frame, layout.frame_instruction) ^ print->instruction) |
            (FIELD(uintptr_t, frame, layout.frame_previous) ^ (uintptr_t)print[-1].frame) |
            ((self ^ print->self) & -(uintptr_t)(print->self != 0)))
            break;
    }
    return (size_t)(print - trail->prints);
}

INLINE bool facts_hold(const struct trail *trail, size_t depth)
{
    for (const struct fact *fact = trail->facts + TRAIL_FACTS;
         fact > trail->prints[depth].own_fact;)
        if (--fact, *fact->address != fact->value)
            return false;
    return true;
}

INLINE uint8_t *hint_of(struct trail *trail, const void *frame)
{
    return &trail->hints[hash_chain(0, (uintptr_t)frame) >> (64 - HINT_BITS)];
}

/* Returns NULL if the stack is too deep. */
INLINE const struct footprint *follow(const struct interpreter *in, struct trail *trail,
                                      const void *frame)
{
    const void *changed[TRAIL_FRAMES], *known = NULL;
    size_t count = 0, depth = trail->depth;
    for (; frame; frame = POINTER(frame, in->layout.frame_previous)) {
        size_t hint = *hint_of(trail, frame);
        if (hint <= depth && trail->prints[hint].frame == frame) {
            size_t other = retrace(in, trail, hint);
            depth = other ? other - 1 : facts_hold(trail, hint) ? hint : 0;
            if (depth == hint)
                break;
        }
        if (count == TRAIL_FRAMES)
            return NULL;
        changed[count++] = frame;
    }
    struct footprint *print = &trail->prints[depth = frame ? depth : 0];
    trail->prints->own_fact = trail->facts + TRAIL_FACTS;
    for (; count && depth < TRAIL_FRAMES && print->own_fact >= trail->facts + FACTS_A_FRAME;
         print++) {
        print[1] = tread(in, print, changed[--count], true, &known);
        *hint_of(trail, print[1].frame) = (uint8_t)++depth;
    }
    trail->depth = (uint8_t)depth;
    return count ? NULL : print;
}

__attribute__((noinline, cold)) static uint64_t hash_without_trail(const struct interpreter *in,
                                                                   const void *frame)
{
    struct fact facts[FACTS_A_FRAME];
    struct footprint print = {.hash = 1};
    const void *known = NULL;
    for (; frame; frame = POINTER(frame, in->layout.frame_previous)) {
        print.own_fact = facts + FACTS_A_FRAME;
        print = tread(in, &print, frame, code_watch_epoch(in), &known);
    }
    return print.hash;
}

uint64_t fingerprint_frames(const struct interpreter *in, const void *top, uint64_t seed)
{
    struct trail *trail = &trails[shard_of_thread()];
    uint64_t epoch = code_watch_epoch(in);
    if (!epoch || atomic_exchange_explicit(&trail->is_taken, true, memory_order_acquire))
        return hash_mix(seed, hash_without_trail(in, top));
    trail->depth = trail->epoch == epoch ? trail->depth : 0;
    trail->epoch = epoch;
    for (const struct fact *fact = trail->prints[trail->depth].own_fact;
         fact && fact < trail->facts + TRAIL_FACTS; fact++)
        __builtin_prefetch(fact->address);
    const struct footprint *print = follow(in, trail, top);
    uint64_t hash = print ? print->hash : hash_without_trail(in, top);
    atomic_store_explicit(&trail->is_taken, false, memory_order_release);
    return hash_mix(seed, hash);
}

/* A thread that held one is gone. */
static void release_trails(void)
{
    for (struct trail *trail = trails; trail < trails + SHARD_COUNT; trail++)
        if (trail->is_taken) {
            trail->depth = 0;
            trail->is_taken = false;
        }
}
AT_FORK_CALL(release_trails);
