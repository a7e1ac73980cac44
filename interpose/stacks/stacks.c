/* Recognises a stack by a fingerprint of its raw frames, and names its frames only when it is new.
 */
#include "interpose/stacks/stacks.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/format/phase.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/state.h"
#include "interpose/base/thread.h"
#include "interpose/facts/safetensors_header.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/native.h"

/* A cache with no lock. Each entry is one word: the top of a fingerprint over a stack's id. */
enum {
    ROWS = 1 << 15,
    WAYS = 4,
    ID_MASK = VLMT_MAX_ID - 1
};
static _Atomic uint64_t cache[ROWS][WAYS];

/* The same entries for tensors that need no more than their id. Each layer of a model repeats the
 * last one's stacks, so the slot that came next is fetched while the next stack is walked. */
enum {
    RECENT_COUNT = 512
};
static _Alignas(4096) struct recent {
    _Atomic uint64_t entry;
    _Atomic uint32_t site;
    _Atomic uint16_t path, next;
} recent[RECENT_COUNT];

/* By stack id. */
static _Atomic struct stack_entry entries[INTERN_MAX_ID + 1];
static _Atomic bool is_unlabelled[INTERN_MAX_ID + 1];
static _Atomic uint32_t encoders[INTERN_MAX_ID + 1];

/* For some of those encoders, its stack's id under the largest tensor that it has made. */
static _Atomic uint64_t largest[256];

static _Atomic bool has_any;

static uint32_t cache_find(uint64_t fingerprint)
{
    for (int way = 0; way < WAYS; way++) {
        uint64_t entry =
            atomic_load_explicit(&cache[fingerprint % ROWS][way], memory_order_acquire);
        if ((entry ^ fingerprint) <= ID_MASK)
            return entry & ID_MASK;
    }
    return 0;
}

static void cache_add(uint64_t fingerprint, uint32_t id)
{
    static _Atomic unsigned evictions;
    _Atomic uint64_t *row = cache[fingerprint % ROWS];
    unsigned way = 0;
    while (way < WAYS && row[way])
        way++;
    row[way < WAYS ? way : evictions++ % WAYS] = (fingerprint & ~(uint64_t)ID_MASK) | id;
}

static bool is_autograds_thread(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return text_matches("pt_autograd_*", name);
}

/* `own_phase` is as thread.phase. */
static uint32_t define(const struct python_frame *python, const struct native_stack *native,
                       enum autograd autograd, uint8_t own_phase)
{
    uint32_t stack = 0;
    has_any = true;
    if (own_phase) {
        struct frame_key key = {VLMT_FRAME_PHASE,
                                .function = intern_string(phase_names[own_phase - 1])};
        if (!(stack = intern_stack(0, intern_frame(&key))))
            return 0;
    }
    if (autograd) {
        struct frame_key key = {VLMT_FRAME_AUTOGRAD, .line = autograd == AUTOGRAD_ON};
        if (!(stack = intern_stack(stack, intern_frame(&key))))
            return 0;
    }
    struct verdict verdict = {0};
    struct stack_entry entry = {0};
    uint32_t encoder = 0;
    /* Under the simulator, a thread of autograd's may have no Python frames but the simulator's. */
    if (python && !(stack = python_intern(python, stack, &verdict, &entry, &encoder)) && !native)
        return 0;
    enum phase phase = own_phase ? own_phase - 1 : verdict_label(verdict).phase;
    /* Python code that a backward pass calls, such as a hook, has no caller that says so. */
    if (python && !native && !own_phase && phase == PHASE_UNKNOWN && is_autograds_thread())
        return define(python, native, autograd, 1 + PHASE_GRADIENTS);
    if (entry.is_load != phase_is_weights(phase))
        entry = (struct stack_entry){.is_load = phase_is_weights(phase)};
    stack = native ? native_intern(native, stack, !python) : stack;
    entry.is_encoding = encoder && !stage_is_start_up(verdict_label(verdict).stage);
    if (entry.is_encoding)
        encoders[stack] = encoder;
    entries[stack] = stack && python && !native ? entry : (struct stack_entry){0};
    is_unlabelled[stack] = python && phase == PHASE_UNKNOWN;
    return stack;
}

static uint64_t fingerprint_of(const struct python_frame *python, const struct native_stack *native,
                               enum autograd autograd)
{
    uint64_t fingerprint = hash_mix(1, thread.phase | (uint64_t)autograd << 8);
    if (python)
        fingerprint = python_fingerprint(python, fingerprint);
    return native ? native_fingerprint(native, fingerprint) : fingerprint;
}

static uint32_t identify(const struct python_frame *python, const struct native_stack *native,
                         enum autograd autograd)
{
    uint64_t fingerprint = fingerprint_of(python, native, autograd);
    uint32_t id = cache_find(fingerprint);
    if (!id && (id = define(python, native, autograd, thread.phase)))
        cache_add(fingerprint, id);
    return id;
}

/* A stack that was seen before cannot be the first from an interpreter, so only a new one has the
 * loader asked for that. */
static uint32_t identify_call(void)
{
    struct native_stack native;
    const struct python_frame *python = python_top_frame();
    native_capture(&native, python ? python_span() : (struct span){0});
    uint32_t id = cache_find(fingerprint_of(python, &native, AUTOGRAD_UNKNOWN));
    if (id)
        return id;
    python_discover(loader_counts().loads);
    if (!python && (python = python_top_frame()))
        native_capture(&native, python_span());
    return identify(python, &native, AUTOGRAD_UNKNOWN);
}

/* A program's own loader matches no rule, but needs new blocks while it has its files open. */
uint32_t stacks_of_call(void)
{
    uint32_t stack = identify_call();
    if (state_has_torch && atomic_load_explicit(&is_unlabelled[stack], memory_order_relaxed) &&
        atomic_exchange(&is_unlabelled[stack], false))
        safetensors_header_glance(GLANCE_AT_NEW_LINE);
    return stack;
}

uint32_t stacks_of_tensor(enum autograd autograd)
{
    const struct python_frame *python = python_top_frame();
    uint32_t stack = python ? identify(python, NULL, autograd) : identify_call();
    if (stacks_entry(stack).is_load)
        safetensors_header_look(stack);
    return stack;
}

uint32_t stacks_of_tensor_in(enum phase phase, enum autograd autograd)
{
    uint8_t own = thread.phase;
    thread.phase = own ? own : (uint8_t)(1 + phase);
    uint32_t stack = identify(python_top_frame(), NULL, autograd);
    thread.phase = own;
    return stack;
}

struct stack_entry stacks_entry(uint32_t stack)
{
    return atomic_load_explicit(&entries[stack], memory_order_relaxed);
}

static bool is_largest(uint32_t encoder, uint64_t bytes)
{
    uint64_t entry = atomic_load_explicit(&largest[encoder % COUNT(largest)], memory_order_relaxed);
    return (entry & ID_MASK) != encoder || bytes > entry / VLMT_MAX_ID;
}

bool stacks_see_encoding(uint32_t stack, uint64_t bytes)
{
    uint32_t encoder = stacks_entry(stack).is_encoding ? encoders[stack] : 0;
    if (!encoder || !is_largest(encoder, bytes))
        return false;
    largest[encoder % COUNT(largest)] = bytes * VLMT_MAX_ID | encoder;
    return true;
}

void stacks_forget_encodings(void)
{
    for (size_t i = 0; i < COUNT(largest); i++)
        atomic_store_explicit(&largest[i], 0, memory_order_relaxed);
}

static struct recent *visit_slot(uint16_t index)
{
    if (index != thread.next_slot)
        atomic_store_explicit(&recent[thread.last_slot].next, index, memory_order_relaxed);
    thread.last_slot = index;
    thread.next_slot = atomic_load_explicit(&recent[index].next, memory_order_relaxed);
    return &recent[index];
}

struct known_stack stacks_of_known_tensor(enum autograd autograd, uint64_t bytes)
{
    __builtin_prefetch(&recent[thread.next_slot]);
    const struct python_frame *python = python_last_frame();
    if (!python)
        return (struct known_stack){0};
    uint64_t fingerprint = fingerprint_of(python, NULL, autograd);
    struct recent *slot = visit_slot(fingerprint % RECENT_COUNT);
    uint64_t entry = atomic_load_explicit(&slot->entry, memory_order_acquire);
    if ((entry ^ fingerprint) <= ID_MASK) /* a site that is another stack's only costs a look */
        return (struct known_stack){thread.is_encoding ? 0 : entry & ID_MASK,
                                    atomic_load_explicit(&slot->site, memory_order_relaxed),
                                    atomic_load_explicit(&slot->path, memory_order_relaxed)};
    uint32_t stack = cache_find(fingerprint);
    struct stack_entry where = stacks_entry(stack);
    if (!stack || where.is_load || (thread.is_encoding && !where.is_encoding))
        return (struct known_stack){0};
    if (where.is_encoding) /* stays out of the slots, since each tensor's size must be seen */
        return (struct known_stack){is_largest(encoders[stack], bytes) ? 0 : stack, where.site,
                                    where.path};
    atomic_store_explicit(&slot->site, where.site, memory_order_relaxed);
    atomic_store_explicit(&slot->path, where.path, memory_order_relaxed);
    atomic_store_explicit(&slot->entry, (fingerprint & ~(uint64_t)ID_MASK) | stack,
                          memory_order_release);
    return (struct known_stack){stack, where.site, where.path};
}

/* The tables are large, and most children are those of a process that has used none of them. */
static void forget_stacks(void)
{
    if (!atomic_exchange(&has_any, false))
        return;
    memset((void *)cache, 0, sizeof cache);
    memset((void *)recent, 0, sizeof recent);
    memset((void *)entries, 0, sizeof entries);
    stacks_forget_encodings();
    memset((void *)is_unlabelled, 0, sizeof is_unlabelled);
}
AT_FORK_CALL(forget_stacks);
