/* A preload, independent of the tracer, that prints each driver look-up and each call through one.
 *
 *     lookup NAME VERSION FLAGS EXPORT    EXPORT is the exported symbol at the answer's address
 *     call NAME STATUS
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Driver functions take only integers, pointers and small structs, so handing on 16 words hands on
 * the arguments of any of them. */
#define WORDS(X) \
    X(a), X(b), X(c), X(d), X(e), X(f), X(g), X(h), X(i), X(j), X(k), X(l), X(m), X(n), X(o), X(p)
#define DECLARE(word) uintptr_t word
#define PASS(word) word
typedef int any_function(WORDS(DECLARE));

enum {
    SLOT_COUNT = 01000
};

static struct slot {
    char name[64];
    any_function *real;
} slots[SLOT_COUNT];
static size_t slots_used;
static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;

static int call_and_print(const struct slot *slot, WORDS(DECLARE))
{
    int status = slot->real(WORDS(PASS));
    printf("call %s %d\n", slot->name, status);
    return status;
}

/* Slots are numbered in octal, by pasting digits. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
    EIGHT(X, n##0)       \
    EIGHT(X, n##1)       \
    EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_SLOT(X)  \
    SIXTY_FOUR(X, 00) \
    SIXTY_FOUR(X, 01) \
    SIXTY_FOUR(X, 02) \
    SIXTY_FOUR(X, 03) SIXTY_FOUR(X, 04) SIXTY_FOUR(X, 05) SIXTY_FOUR(X, 06) SIXTY_FOUR(X, 07)
#define DEFINE_WRAPPER(number)                              \
    static int wrapper_##number(WORDS(DECLARE))             \
    {                                                       \
        return call_and_print(&slots[number], WORDS(PASS)); \
    }
#define LIST_WRAPPER(number) wrapper_##number,

EACH_SLOT(DEFINE_WRAPPER)
static any_function *const wrappers[SLOT_COUNT] = {EACH_SLOT(LIST_WRAPPER)};

static void *wrap(const char *name, void *real)
{
    pthread_mutex_lock(&slots_lock);
    size_t index = 0;
    while (index < slots_used && (void *)slots[index].real != real)
        index++;
    if (index == SLOT_COUNT)
        abort();
    if (index == slots_used) {
        snprintf(slots[index].name, sizeof slots[index].name, "%s", name);
        slots[slots_used++].real = (any_function *)real;
    }
    pthread_mutex_unlock(&slots_lock);
    return (void *)wrappers[index];
}

/* The runtime may check the driver's identity, so what it would check with stays as it is. */
static int worth_wrapping(const char *name)
{
    static const char *const families[] = {"cuMem",    "cuArray", "cuMipmapped", "cuCtx",
                                           "cuStream", "cuGraph", "PrimaryCtx",  "GraphMem",
                                           "MemPool",  "cuInit",  "cuIpc",       "cuThread"};
    for (size_t index = 0; index < sizeof families / sizeof *families; index++)
        if (strstr(name, families[index]))
            return 1;
    return 0;
}

static int (*real_resolver)(const char *, void **, int, uint64_t);
static int (*real_resolver_v2)(const char *, void **, int, uint64_t, int *);
static void *substitute(const char *name, int version, uint64_t flags, void *real);

static int resolver(const char *name, void **function, int version, uint64_t flags)
{
    int status = real_resolver(name, function, version, flags);
    if (status == 0)
        *function = substitute(name, version, flags, *function);
    return status;
}

static int resolver_v2(const char *name, void **function, int version, uint64_t flags, int *found)
{
    int status = real_resolver_v2(name, function, version, flags, found);
    if (status == 0)
        *function = substitute(name, version, flags, *function);
    return status;
}

/* `version` is 0 for a look-up through dlsym. */
static void *substitute(const char *name, int version, uint64_t flags, void *real)
{
    Dl_info where;
    const char *export = real ? "(private)" : "(none)";
    if (real && dladdr(real, &where) && where.dli_saddr == real)
        export = where.dli_sname;
    printf("lookup %s %d %d %s\n", *name ? name : "(empty)", version, (int)flags, export);
    if (!real)
        return NULL;
    if (strncmp(name, "cuGetProcAddress", strlen("cuGetProcAddress")) != 0)
        return worth_wrapping(name) ? wrap(name, real) : real;
    if (version >= 12000 || strstr(name, "_v2")) {
        real_resolver_v2 = real;
        return resolver_v2;
    }
    real_resolver = real;
    return resolver;
}

void *dlsym(void *restrict handle, const char *restrict name)
{
    void *(*real_dlsym)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    if (!real_dlsym)
        real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    void *real = real_dlsym(handle, name);
    if (strncmp(name, "cu", 2) != 0 || name[2] < 'A' || name[2] > 'Z')
        return real;
    return substitute(name, 0, 0, real);
}
