/* Hashes each frame's code, instruction and class. */
#include "interpose/python_fingerprint.h"

#include <stdatomic.h>

#include "common/hash.h"

typedef void destructor(void *object);

/* Sets of addresses, which may have false members. `reused` is one cache line. */
static _Atomic uint64_t watched[1024];
static _Alignas(64) _Atomic uint64_t reused[8];
static _Atomic(destructor *) real_destructor;

#define WORD_OF(set, code) (set)[((uintptr_t)(code) >> 12) % (sizeof(set) / sizeof *(set))]
#define BIT_OF(code) ((uintptr_t)(code) >> 6 & 63)
#define CONTAINS(set, code) \
    (atomic_load_explicit(&WORD_OF(set, code), memory_order_relaxed) >> BIT_OF(code) & 1)
#define INSERT(set, code) (WORD_OF(set, code) |= (uint64_t)1 << BIT_OF(code))

static void destroy_code(void *code)
{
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
__attribute__((noinline)) static uint64_t hash_names(const struct interpreter *in, const void *code,
                                                     uint64_t hash)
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

/* Stands for an object and its class where a frame has none, so that the walk need not branch: the
 * program has run since the last one, and the processor has forgotten which way they go. */
static const void *const nothing[TYPE_VERSION_TAG / sizeof(void *) + 1] = {
    [OBJECT_TYPE / sizeof(void *)] = nothing};

INLINE const void *or_nothing(uintptr_t address, bool is_valid)
{
    return (const void *)((uintptr_t)nothing ^
                          ((address ^ (uintptr_t)nothing) & -(uintptr_t)is_valid));
}

/* Any first argument's class will do, since asking whether it is `self` takes three more objects.
 * Another thread can empty a cell, so only that of `self` is followed. */
INLINE const void *first_class(const struct interpreter *in, const void *frame, const void *code)
{
    bool has_argument = FIELD(int, code, in->layout.code_argument_count) > 0;
    uintptr_t reference =
        FIELD(uintptr_t, or_nothing((uintptr_t)frame + in->layout.frame_locals, has_argument), 0);
    if (in->layout.minor >= 14)
        reference =
            reference & 2 /* a tagged integer */ ? 0 : (uintptr_t)untagged((void *)reference);
    const void *type = POINTER(or_nothing(reference, reference), OBJECT_TYPE);
    if (type != in->cell_type && (in->layout.minor >= 11 || reference))
        return type;
    type = class_of(in, frame, code);
    return type ? type : nothing;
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
    for (; frame; frame = POINTER(frame, layout->frame_previous)) {
        const void *code = running_code(in, frame);
        if (!code)
            continue;
        if (__builtin_expect(CONTAINS(reused, code) || !is_watching, 0))
            hash = hash_names(known, code, hash);
        const void *type = first_class(in, frame, code);
        /* A class that takes a freed one's place has another version. */
        hash =
            hash_chain_pair(hash, (uintptr_t)code << 16 ^ (uint32_t)instruction_of(in, frame, code),
                            (uintptr_t)type << 16 ^ FIELD(uint32_t, type, TYPE_VERSION_TAG));
    }
    return hash_mix(hash, 0);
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
