/* For TSan's build only. libunwind frees a thread's cache in the last round of key destructors,
 * when TSan has already let the thread go and would crash. So that build leaks the cache. */
#include <pthread.h>

int __real_pthread_key_create(pthread_key_t *key, void (*destructor)(void *));

__attribute__((visibility("hidden"))) int __wrap_pthread_key_create(pthread_key_t *key,
                                                                    void (*destructor)(void *))
{
    (void)destructor;
    return __real_pthread_key_create(key, NULL);
}
