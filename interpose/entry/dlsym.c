/* Hooks dlsym, by which every static CUDA runtime finds the driver.
 *
 * RTLD_NEXT and RTLD_DEFAULT depend on who calls, which the real dlsym learns from its return
 * address. So the hook is a few instructions that, unless the answer is one of our wrappers, jump
 * to the real one with the stack as they found it. */
#include <dlfcn.h>

#include "interpose/base/loader.h"
#include "interpose/base/thread.h"
#include "interpose/cuda/unknown_forms.h"
#include "interpose/cuda/wrappers.h"

/* Returned in two registers. */
struct decision {
    void *wrapper; /* or NULL, to go on to... */
    dlsym_function *next;
};

/* Not a tail call, so that the search starts after the tracer. Before glibc 2.36, one from an
 * earlier object would find the tracer's own export, though there is no driver. */
__attribute__((noinline)) static void *search_past_tracer(void *handle, const char *name)
{
    void *volatile symbol = loader_next_dlsym()(handle, name);
    return symbol;
}

static void *find_as_caller(void *handle, const char *name, const void *caller,
                            dlsym_function **next)
{
    if (handle == RTLD_NEXT) {
        if (!loader_tracer_is_next(caller, name))
            return NULL;
        *next = search_past_tracer;
        return loader_find(RTLD_NEXT, name, NULL);
    }
    void *function = loader_next_dlsym()(handle, name);
    return function || handle != RTLD_DEFAULT ? function : loader_find_near(caller, name, NULL);
}

__attribute__((used)) struct decision dlsym_decide(void *handle, const char *name,
                                                   const void *caller);
struct decision dlsym_decide(void *handle, const char *name, const void *caller)
{
    struct decision decision = {.next = loader_next_dlsym()};
    enum hook hook = hook_registry_find(name);
    bool is_known = hook != HOOK_COUNT;
    hook = is_known ? hook : hook_registry_find_like(name);
    if (hook == HOOK_COUNT || thread.is_inside)
        return decision;

    struct visit visit;
    thread_step_in(&visit);
    if (!wrappers_is_driver(loader_path_of(caller)))
        decision.wrapper = (is_known ? wrappers_wrap : unknown_forms_wrap)(
            hook, find_as_caller(handle, name, caller, &decision.next));
    thread_step_out(&visit);
    return decision;
}

#if defined(__x86_64__)
__asm__(".text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "    .cfi_startproc\n"
        "    endbr64\n"
        "    mov (%rsp), %rdx\n"
        "    sub $24, %rsp\n"
        "    .cfi_adjust_cfa_offset 24\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    call dlsym_decide\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    add $24, %rsp\n"
        "    .cfi_adjust_cfa_offset -24\n"
        "    test %rax, %rax\n"
        "    jnz 1f\n"
        "    jmp *%rdx\n"
        "1:  ret\n"
        "    .cfi_endproc\n"
        ".size dlsym, . - dlsym\n");
#elif defined(__aarch64__)
__asm__(".text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        "    .cfi_startproc\n"
        "    hint 34\n" /* bti c */
        "    stp x29, x30, [sp, -32]!\n"
        "    .cfi_def_cfa_offset 32\n"
        "    .cfi_offset 29, -32\n"
        "    .cfi_offset 30, -24\n"
        "    stp x0, x1, [sp, 16]\n"
        "    mov x2, x30\n"
        "    bl dlsym_decide\n"
        "    mov x16, x1\n"
        "    mov x17, x0\n"
        "    ldp x0, x1, [sp, 16]\n"
        "    ldp x29, x30, [sp], 32\n"
        "    .cfi_restore 29\n"
        "    .cfi_restore 30\n"
        "    .cfi_def_cfa_offset 0\n"
        "    cbnz x17, 1f\n"
        "    br x16\n"
        "1:  mov x0, x17\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size dlsym, . - dlsym\n");
#else
#error "the dlsym hook is written for x86-64 and aarch64"
#endif
