/* Keeps three sets of addresses: of code in remembered stacks, of such code that was freed, and of
 * live code that was met lately. */
#include "interpose/stacks/python/code_watch.h"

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
static _Atomic uint64_t epoch HOT = 1;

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
    epoch++;
    real_destructor(code);
}

static destructor **destructor_of(const void *type)
{
    return (destructor **)((const char *)type + TYPE_DESTRUCTOR);
}

/* A forked child inherits the wrapper, and all that it has noted. */
void code_watch_set_up(const struct interpreter *in)
{
    destructor *real = __atomic_load_n(destructor_of(in->code_type), __ATOMIC_SEQ_CST),
               *none = NULL;
    if (atomic_compare_exchange_strong(&real_destructor, &none, real))
        __atomic_compare_exchange_n(destructor_of(in->code_type), &real, destroy_code, false,
                                    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void code_watch_frames(const struct interpreter *in, const void *top)
{
    for (const void *frame = top; frame; frame = POINTER(frame, in->layout.frame_previous))
        INSERT(watched, code_of(in, frame));
}

/* A string's own hash may not have been worked out, and its address may be reused too. */
static uint64_t hash_string(const struct interpreter *in, const void *string)
{
    const char *characters = characters_of(in, string);
    uint64_t width = FIELD(unsigned, string, STRING_STATE) >> STRING_KIND_SHIFT & 7;
    return characters ? hash_bytes(characters, width * FIELD(uint64_t, string, OBJECT_SIZE)) : 0;
}

static uint64_t hash_names(const struct interpreter *in, const void *code)
{
    uint64_t hash = hash_mix(1, FIELD(uint32_t, code, in->layout.code_first_line));
    hash = hash_mix(hash, hash_string(in, POINTER(code, in->layout.code_name)));
    return hash_mix(hash, hash_string(in, POINTER(code, in->layout.code_file)));
}

uint64_t code_watch_epoch(const struct interpreter *in)
{
    return __atomic_load_n(destructor_of(in->code_type), __ATOMIC_RELAXED) == destroy_code
               ? atomic_load_explicit(&epoch, memory_order_relaxed)
               : 0;
}

__attribute__((noinline, cold)) static struct code_identity meet(const struct interpreter *in,
                                                                 const void *frame, bool has_epoch)
{
    const void *code = code_of(in, frame);
    struct code_identity identity = {0, has_self(in, code)};
    if (CONTAINS(reused, code) || !has_epoch) {
        int line = in->address_to_line(code, instruction_of(in, frame, code));
        identity.hash = hash_mix(hash_names(in, code), (uint64_t)line);
        return identity;
    }
    /* Only this thread's own code may be written, since any other can be freed meanwhile. */
    _Atomic uintptr_t *slots = slots_of(code);
    slots[slots[0] && (!slots[1] || hash_mix((uintptr_t)code, slots[0] + slots[1]) >> 63)] =
        (uintptr_t)code + (identity.has_self ? HAS_SELF : 0);
    return identity;
}

struct code_identity code_watch_identify(const struct interpreter *in, const void *frame,
                                         bool has_epoch)
{
    uintptr_t flags = recall(code_of(in, frame));
    return __builtin_expect(flags <= HAS_SELF && has_epoch, 1) ? (struct code_identity){0, flags}
                                                               : meet(in, frame, has_epoch);
}
