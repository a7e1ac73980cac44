/* PyTorch's allocator tells its profiler of every tensor and of every failure, through two
 * functions of c10's. The tracer listens in, and passes each report on. Both run under the
 * allocator's lock for the device. */
#include <dlfcn.h>
#include <stdatomic.h>

#include "common/format/traits.h"
#include "interpose/base/loader.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/cuda/backend.h"
#include "interpose/cuda/driver.h"
#include "interpose/events/on_memory.h"
#include "interpose/facts/safetensors_header.h"
#include "interpose/journal/journal.h"
#include "interpose/observe/layer.h"
#include "interpose/observe/observe.h"
#include "interpose/session/session.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/python/tensor_shape.h"
#include "interpose/stacks/stacks.h"
#include "interpose/torch/passes.h"

/* A changed signature changes the name, and the hook falls silent. Unlike CUDA's, these are
 * exported with no version, so that they serve however libc10 was linked. */
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

struct c10_device {
    int8_t type, index;
};
enum {
    C10_CUDA = 1
};

typedef void usage_function(void *address, int64_t change, size_t allocated, size_t reserved,
                            struct c10_device device);
typedef void failure_function(int64_t size, size_t allocated, size_t reserved,
                              struct c10_device device);

EXPORTED usage_function report_usage __asm__(REPORT_USAGE);
EXPORTED failure_function report_failure __asm__(REPORT_FAILURE);

struct real {
    const char *name;
    _Atomic(void *) function;
    _Atomic uint64_t searched_loads;
};
static struct real real_usage HOT = {.name = REPORT_USAGE}, real_failure = {.name = REPORT_FAILURE};
static _Atomic bool has_reported HOT;
static bool (*_Atomic is_grad_mode_on)(void) HOT;

static inline enum autograd autograd_now(void)
{
    bool (*is_on)(void) = atomic_load_explicit(&is_grad_mode_on, memory_order_relaxed);
    return is_on ? AUTOGRAD_OFF + is_on() : AUTOGRAD_UNKNOWN;
}

static void find_kernel_clock(void)
{
    void *function = loader_find_in("linux-vdso.so.1", "__vdso_clock_gettime", NULL);
    if (function || (function = loader_find_in("linux-vdso.so.1", "__kernel_clock_gettime", NULL)))
        os_read_clock = function;
}

/* Python opens libc10 RTLD_LOCAL, out of RTLD_NEXT's sight. */
static void *find(struct real *real)
{
    void *function = atomic_load_explicit(&real->function, memory_order_acquire);
    uint64_t loads;
    if (function || real->searched_loads == (loads = loader_counts().loads))
        return function;
    function = loader_find(RTLD_NEXT, real->name, NULL);
    if (!function) /* an earlier preload may define it too, and call ours */
        function = loader_find_in("libc10.so", real->name, NULL);
    if (!function)
        function = loader_find_anywhere(real->name, NULL);
    if (function) {
        loader_pin(function);
        is_grad_mode_on = loader_find_in("libc10.so", "_ZN3c108GradMode10is_enabledEv", NULL);
        tensor_shape_set_up("libc10.so");
        find_kernel_clock();
        real->function = function;
        state_has_torch = true;
    } else {
        real->searched_loads = loads;
    }
    return function;
}

static void look_for_torch(void)
{
    find(&real_usage);
}

__attribute__((constructor)) static void offer_to_look(void)
{
    state_look_for_torch = look_for_torch;
}

static uint32_t tensor_stack(void)
{
    uint32_t stack = stacks_of_tensor(autograd_now());
    enum part part = stacks_entry(stack).is_load ? layer_part() : PART_NONE;
    return part ? stacks_of_tensor_in(part_weights(part), autograd_now()) : stack;
}

__attribute__((noinline)) static void record_usage(uintptr_t address, int64_t change,
                                                   struct c10_device where)
{
    if (change < 0 && state_is_tracing()) {
        JOURNAL(VLMT_TENSOR_FREE, tensor, address, 0, 0, 0);
    } else if (change > 0 && session_start()) {
        if (!has_reported)
            has_reported = state_has_torch = true;
        uint32_t device = driver_valid_device(where.index);
        driver_describe(device);
        uint32_t stack = tensor_stack();
        passes_see(stack, autograd_now());
        observe_tensor(stack, (uint64_t)change);
        JOURNAL(VLMT_TENSOR, tensor, address, (uint64_t)change, device, stack);
    }
}

/* The usual case needs nothing that could disturb the thread, so it is not worth stepping in. */
__attribute__((hot, flatten)) static bool record_at_once(uintptr_t address, int64_t change,
                                                         struct c10_device where)
{
    if (!has_reported || !state_is_tracing() || !change)
        return false;
    if (change < 0)
        return journal_try_tensor(address, 0, 0, 0);
    if (!driver_is_described(where.index))
        return false;
    struct known_stack stack = stacks_of_known_tensor(autograd_now(), (uint64_t)change);
    return stack.id && passes_go_on(stack) &&
           journal_try_tensor(address, (uint64_t)change, (uint32_t)where.index, stack.id);
}

__attribute__((hot)) void report_usage(void *address, int64_t change, size_t allocated,
                                       size_t reserved, struct c10_device device)
{
    usage_function *real = (usage_function *)real_usage.function;
    if (!thread.is_inside && (!real || (device.type == C10_CUDA &&
                                        !record_at_once((uintptr_t)address, change, device)))) {
        struct visit visit;
        thread_step_in(&visit);
        real = (usage_function *)find(&real_usage);
        if (device.type == C10_CUDA)
            record_usage((uintptr_t)address, change, device);
        thread_step_out(&visit);
    }
    if (real)
        real(address, change, allocated, reserved, device);
}

static void record_failure(size_t size, uint32_t device)
{
    uint32_t stack = tensor_stack();
    if (stacks_entry(stack).is_load || !stacks_entry(stack).site)
        safetensors_header_glance(GLANCE_AT_FAILURE);
    passes_see(stack, autograd_now());
    passes_describe_failure(stack, autograd_now());
    observe_failed_input(stack);
    on_failure(&cuda_backend, (struct request){VLMT_TORCH, size, device, NULL}, VLMT_OUT_OF_MEMORY,
               intern_string(RECORD_TORCH_CALL), stack);
}

void report_failure(int64_t size, size_t allocated, size_t reserved, struct c10_device device)
{
    failure_function *real = (failure_function *)real_failure.function;
    if (!thread.is_inside) {
        struct visit visit;
        thread_step_in(&visit);
        real = (failure_function *)find(&real_failure);
        if (device.type == C10_CUDA && session_start())
            record_failure((size_t)size, driver_valid_device(device.index));
        thread_step_out(&visit);
    }
    if (real)
        real(size, allocated, reserved, device);
}
