/* Wraps dlopen and dlclose to list the libraries, as sanitizers do, and forks all through another
 * thread's first calls. Each child needs the lock of that list. */
#include "hazard.h"
#include <dlfcn.h>
#include <link.h>

static _Thread_local bool is_watched;
static _Atomic int listings;

static int stop_after(struct dl_phdr_info *object, size_t size, void *microseconds)
{
    (void)object, (void)size;
    usleep(*(useconds_t *)microseconds);
    return 1;
}

static void list_libraries(useconds_t microseconds)
{
    dl_iterate_phdr(stop_after, &microseconds);
}

static void *watch(const char *function)
{
    if (is_watched) {
        listings++;
        list_libraries(20000);
    }
    return dlsym(RTLD_NEXT, function);
}

void *dlopen(const char *file, int mode)
{
    return ((void *(*)(const char *, int))watch("dlopen"))(file, mode);
}

int dlclose(void *handle)
{
    return ((int (*)(void *))watch("dlclose"))(handle);
}

static void *make_first_calls(void *unused)
{
    is_watched = true;
    begin();
    MUST(cuMemFree(allocate(MIB)));
    is_over = true;
    return unused;
}

int main(void)
{
    pthread_t caller;
    start_threads(&caller, 1, make_first_calls);
    while (!is_over) {
        pid_t child = fork();
        if (!child) {
            alarm(30);
            list_libraries(0);
            _exit(0);
        }
        MUST(status_of(child));
    }
    join_threads(&caller, 1);
    REQUIRE(listings > 0);
    return 0;
}
