/* Hashes each frame's code, instruction and class. */
#include "interpose/stacks/python/fingerprint.h"

#include <stdatomic.h>

#include "common/base/hash.h"
#include "interpose/base/thread.h"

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

/* The number's low bits go above the address's. */
INLINE uint64_t chain(uint64_t hash, const void *address, uint64_t number)
{
    return ((hash << 29 | hash >> 35) ^ ((uintptr_t)address + (number << 47 | number >> 17))) *
           0x9e3779b97f4a7c15U;
}

__attribute__((noinline, cold)) static uint64_t hash_name_of(const void *type)
{
    const char *name = POINTER(type, TYPE_NAME);
    return name ? hash_bytes(name, strlen(name)) : 0;
}

INLINE uint64_t hash_class(const struct interpreter *in, const void *self, uint64_t hash)
{
    const void *type = POINTER(self, OBJECT_TYPE);
    if (__builtin_expect(type == in->cell_type, 0) && POINTER(self, CELL_VALUE))
        type = POINTER(POINTER(self, CELL_VALUE), OBJECT_TYPE);
    /* A class that takes a freed one's place has another version, unless both have none. */
    uint64_t version = FIELD(uint32_t, type, TYPE_VERSION_TAG);
    return chain(hash, type, __builtin_expect(version != 0, 1) ? version : hash_name_of(type));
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

/* This runs for every frame of every tensor, so `layout` is a constant in each copy of it. */
INLINE uint64_t walk(const struct interpreter *known, const struct python_layout *layout,
                     const void *frame, uint64_t hash)
{
    const struct interpreter *in = &(struct interpreter){*layout, .code_type = known->code_type,
                                                         .cell_type = known->cell_type};
    /* Another tool may have put its own destructor there. */
    bool is_watching =
        __atomic_load_n(destructor_of(in->code_type), __ATOMIC_RELAXED) == destroy_code;
    uintptr_t unfamiliar = is_watching ? HAS_SELF + 1 : 0;
    /* A hash of their own, so that the next frame need not wait for a class's cache misses. */
    uint64_t classes = 0;
    for (; frame; frame = POINTER(frame, layout->frame_previous)) {
        const void *code = running_code(in, frame);
        if (layout->minor >= 12 && !code)
            continue;
        struct meeting met = {hash, recall(code)};
        if (__builtin_expect(met.flags >= unfamiliar, 0))
            met = meet(known, frame, hash, is_watching);
        hash = chain(met.hash, code,
                     layout->minor < 11 ? FIELD(uint32_t, frame, layout->frame_instruction)
                                        : FIELD(uintptr_t, frame, layout->frame_instruction));
        const void *self = met.flags ? self_of(in, frame, code) : NULL;
        if (self)
            classes = hash_class(in, self, classes + hash);
    }
    return hash_mix(hash, classes);
}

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
