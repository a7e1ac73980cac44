/* Native stacks: libunwind for the addresses, the loader and ELF symbol tables for the names. */
#include "interpose/stacks/native.h"

#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "common/base/hash.h"
#include "interpose/base/fork_gate.h"
#include "interpose/base/os.h"
#include "interpose/base/thread.h"
#include "interpose/facts/packages.h"
#include "interpose/stacks/intern.h"

/* libunwind tests addresses by writing them to a pipe of its own. A program that closes descriptors
 * could then have its own file read and written. The build sends libunwind's pipe2 here, and
 * access_word takes over the testing. */
int __wrap_pipe2(int fds[2], int flags);
int __wrap_pipe2(int fds[2], int flags)
{
    (void)fds, (void)flags;
    errno = ENOSYS;
    return -1;
}

static bool is_readable(uintptr_t address)
{
    if (address - (uintptr_t)__builtin_frame_address(0) < 16384 && address < thread.unwinder_top)
        return true; /* libunwind's own frames */
    uintptr_t page = address & ~(uintptr_t)4095;
    if (!page || (page != thread.readable_page && !os_is_readable(page)))
        return false;
    thread.readable_page = page;
    return true;
}

/* Serves frames that libunwind has not met before, and those with no unwind tables. */
static int access_word(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int is_write,
                       void *unused)
{
    (void)space, (void)unused;
    if (is_write) { /* only ever to libunwind's own copy of the registers */
        memcpy((void *)address, value, sizeof *value);
        return 0;
    }
    if (!is_readable(address) || !is_readable(address + sizeof *value - 1))
        return -UNW_EINVAL;
    memcpy(value, (void *)address, sizeof *value);
    return 0;
}

static void set_up(void)
{
    unw_get_accessors(unw_local_addr_space)->access_mem = access_word;
}

static bool is_within(struct span span, const void *address)
{
    return (uintptr_t)address - span.start < span.end - span.start;
}

void native_capture(struct native_stack *stack, struct span stop)
{
    uint64_t generation = loader_generation();
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t flushed_generation;
    fork_gate_enter();
    pthread_once(&once, set_up);
    if (flushed_generation != generation) {
        unw_flush_cache(unw_local_addr_space, 0, 0);
        flushed_generation = generation;
    }

    thread.readable_page = 0;
    thread.unwinder_top = (uintptr_t)__builtin_frame_address(0);
    int count = unw_backtrace(stack->addresses, NATIVE_MAX_FRAMES);
    thread.unwinder_top = 0;
    fork_gate_leave();
    stack->generation = generation;
    int end = stop.end || count < 0 ? 0 : count;
    while (end < count && !is_within(stop, stack->addresses[end]))
        end++;
    stack->end = (size_t)end;
    stack->addresses[end] = NULL;
}

uint64_t native_fingerprint(const struct native_stack *stack, uint64_t seed)
{
    seed = hash_mix(seed, stack->generation);
    for (size_t i = 0; i < stack->end; i += 2)
        seed = hash_chain_pair(seed, (uintptr_t)stack->addresses[i],
                               (uintptr_t)stack->addresses[i + 1]);
    return hash_mix(seed, 0);
}

/* libunwind gives the nearest symbol, which in a stripped file is some other function's. */
static uint32_t name_from_file(uintptr_t address)
{
    enum {
        SIZE = 1024
    };
    char *name = calloc(1, SIZE);
    unw_word_t offset;
    unw_proc_info_t function;
    unw_addr_space_t space = unw_local_addr_space;
    fork_gate_enter();
    bool is_found =
        name &&
        !unw_get_accessors(space)->get_proc_name(space, address, name, SIZE, &offset, NULL) &&
        !unw_get_proc_info_by_ip(space, address, &function, NULL) &&
        function.start_ip == address - offset;
    fork_gate_leave();
    if (is_found)
        name[strcspn(name, ".")] = '\0'; /* the compiler's .cold, .isra.0 and so on */
    uint32_t id = is_found ? intern_string(name) : 0;
    free(name);
    return id;
}

static uint32_t intern_address(const char *address, bool is_thorough)
{
    struct frame_key key = {VLMT_FRAME_NATIVE, .offset = 0};
    Dl_info info;
    struct link_map *object;
    if (dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP)) {
        /* The program has no name in the loader's list, and argv[0] may be a title by now. */
        key.file = intern_string(*object->l_name ? object->l_name : (char *)getauxval(AT_EXECFN));
        packages_see_library(object->l_name);
        key.offset = (uintptr_t)address - object->l_addr;
        key.function = intern_string(info.dli_sname);
        if (!key.function && is_thorough)
            key.function = name_from_file((uintptr_t)address);
    }
    return intern_frame(&key);
}

uint32_t native_intern(const struct native_stack *stack, uint32_t caller, bool is_thorough)
{
    for (size_t i = stack->end; i && !loader_is_tracer(stack->addresses[i - 1]); i--) {
        /* A return address is past its call, and may be past the end of its function. */
        const char *address = (const char *)stack->addresses[i - 1] - 1;
        uint64_t key = hash_mix(hash_mix(is_thorough, (uintptr_t)address), stack->generation);
        uint32_t frame = intern_recall_address(key);
        if (!frame) {
            frame = intern_address(address, is_thorough);
            intern_remember_address(key, frame);
        }
        if (!(caller = intern_stack(caller, frame)))
            break;
    }
    return caller;
}
