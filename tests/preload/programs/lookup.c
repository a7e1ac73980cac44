/* Finds CUDA's functions at run time, in each way that there is. Links no CUDA library. */
#include "pattern.h"
#include "scenario.h"
#include <dlfcn.h>

typedef CUresult resolver_v1(const char *, void **, int, cuuint64_t);
typedef CUresult resolver_v2(const char *, void **, int, cuuint64_t, int *);

static void *driver;

static void *open_library(const char *name, int scope)
{
    void *library = dlopen(name, RTLD_NOW | scope);
    REQUIRE(library);
    return library;
}

/* Callers judge a look-up by dlerror, so a good one must leave no error behind. */
static void *symbol(void *handle, const char *name)
{
    dlerror();
    void *function = dlsym(handle, name);
    REQUIRE(function && !dlerror());
    return function;
}

static void enter_context(void)
{
    CUresult (*start)(unsigned) = symbol(driver, "cuInit");
    CUresult (*retain)(CUcontext *, CUdevice) = symbol(driver, "cuDevicePrimaryCtxRetain");
    CUresult (*make_current)(CUcontext) = symbol(driver, "cuCtxSetCurrent");
    CUcontext context;
    MUST(start(0));
    MUST(retain(&context, 0));
    MUST(make_current(context));
}

static void driver_handle(void)
{
    driver = open_library("libcuda.so.1", RTLD_LOCAL);
    enter_context();
    pattern_through(symbol(driver, "cuMemAlloc_v2"), symbol(driver, "cuMemFree_v2"));
}

static void driver_handle_per_thread(void)
{
    driver = open_library("libcuda.so.1", RTLD_LOCAL);
    enter_context();
    async_pattern_through(symbol(driver, "cuMemAllocAsync_ptsz"),
                          symbol(driver, "cuMemFreeAsync_ptsz"));
}

static void pattern_in_scope(void *scope)
{
    REQUIRE(!dlsym(scope, "cuMemAlloc_v2")); /* a miss now must not be remembered */
    driver = open_library("libcuda.so.1", RTLD_GLOBAL);
    enter_context();
    pattern_through(symbol(scope, "cuMemAlloc_v2"), symbol(scope, "cuMemFree_v2"));
}

static void default_scope(void)
{
    pattern_in_scope(RTLD_DEFAULT);
}

static void next_scope(void)
{
    pattern_in_scope(RTLD_NEXT);
}

static void program_handle(void)
{
    pattern_in_scope(open_library(NULL, RTLD_LOCAL));
}

static void runtime_handle(void)
{
    void *runtime = open_library(text_argument(0), RTLD_LOCAL);
    cudaError_t (*take)(void **, size_t) = symbol(runtime, "cudaMalloc");
    cudaError_t (*give_back)(void *) = symbol(runtime, "cudaFree");
    PATTERN(void *, take(&block, size_bytes), give_back(block));
}

/* The resolver in use: the arguments name its export, and then any version at which it is asked
 * for itself. */
static void *resolver;
static int resolver_version;

static void *resolve(const char *name, int version, cuuint64_t flags)
{
    void *function = &function;
    int found = -1;
    if (resolver_version < 12000) {
        MUST(((resolver_v1 *)resolver)(name, &function, version, flags));
    } else {
        MUST(((resolver_v2 *)resolver)(name, &function, version, flags, &found));
        EXPECT(found == CU_GET_PROC_ADDRESS_SUCCESS, function != NULL);
    }
    return function;
}

static void open_resolver(void)
{
    driver = open_library("libcuda.so.1", RTLD_LOCAL);
    resolver = symbol(driver, text_argument(0));
    resolver_version = strstr(text_argument(0), "_v2") ? 12000 : 11030;
    if (arguments[3]) {
        resolver = resolve("cuGetProcAddress", number_argument(1), 0);
        resolver_version = number_argument(1);
    }
}

static void resolved(void)
{
    open_resolver();
    void *take = resolve("cuMemAlloc", 11030, 0), *give_back = resolve("cuMemFree", 3020, 0);
    enter_context();
    pattern_through(take, give_back);
}

/* Stream 0 is the stream under capture only for the per-thread functions, so the first allocation
 * becomes a graph node only if the tracer forwards to the right one. */
static void resolved_per_thread(void)
{
    const cuuint64_t per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    open_resolver();
    CUresult (*begin)(CUstream, int) = resolve("cuStreamBeginCapture", 11030, per_thread);
    CUresult (*end)(CUstream, CUgraph *) = resolve("cuStreamEndCapture", 11030, per_thread);
    allocate_async_function *take = resolve("cuMemAllocAsync", 11030, per_thread);
    free_async_function *give_back = resolve("cuMemFreeAsync", 11030, per_thread);
    REQUIRE(take != resolve("cuMemAllocAsync", 11030, CU_GET_PROC_ADDRESS_LEGACY_STREAM));

    CUdeviceptr captured;
    CUgraph graph;
    enter_context();
    MUST(begin(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(take(&captured, 64 * MIB, NULL));
    MUST(give_back(captured, NULL));
    MUST(end(NULL, &graph));
    async_pattern_through(take, give_back);
}

static void unusual_requests(void)
{
    void *function;
    open_resolver();
    REQUIRE(!resolve("cuNoSuchFunction", 12000, 0));
    REQUIRE(!resolve("cuMemAllocAsync", 11010, 0)); /* it came with 11.2 */
    REQUIRE(resolve("cuMemAlloc", 2000, 0) != resolve("cuMemAlloc", 3020, 0));
    REQUIRE(symbol(driver, "cuMemAlloc") != symbol(driver, "cuMemAlloc_v2"));
    MUST(((resolver_v2 *)resolver)("cuMemAlloc", &function, 12000, 0, NULL));
    EXPECT(((resolver_v2 *)resolver)("cuMemAlloc", &function, 99000, 0, NULL),
           CUDA_ERROR_INVALID_VALUE);
}

/* Each version of cuCtxCreate has the device in another place. */
static void context_of_version(void)
{
    int version = number_argument(0);
    CUcontext context;
    driver = open_library("libcuda.so.1", RTLD_LOCAL);
    resolver = symbol(driver, "cuGetProcAddress");
    CUresult (*start)(unsigned) = symbol(driver, "cuInit");
    CUresult (*destroy)(CUcontext) = resolve("cuCtxDestroy", version, 0);
    void *create = resolve("cuCtxCreate", version, 0);
    MUST(start(0));
    if (version >= 12050)
        MUST(((__typeof__(cuCtxCreate_v4) *)create)(&context, NULL, 0, 0));
    else if (version >= 11040)
        MUST(((__typeof__(cuCtxCreate_v3) *)create)(&context, NULL, 0, 0, 0));
    else
        MUST(((__typeof__(cuCtxCreate_v2) *)create)(&context, 0, 0));
    pattern_through(resolve("cuMemAlloc", version, 0), resolve("cuMemFree", version, 0));
    MUST(destroy(context));
}

/* Prints, for each name, how many of four scopes claim to have it. A miss must set dlerror. */
static void probe(void)
{
    void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, open_library(NULL, RTLD_LOCAL),
                      open_library("libm.so.6", RTLD_LOCAL)};
    for (char **name = arguments + 2; *name; name++) {
        int found = 0;
        for (size_t index = 0; index < COUNT(scopes); index++) {
            dlerror();
            void *function = dlsym(scopes[index], *name);
            EXPECT(dlerror() == NULL, function != NULL);
            found += function != NULL;
        }
        fact(found, "%s", *name);
    }
}

MAIN_OF_SCENARIOS(SCENARIO(driver_handle), SCENARIO(driver_handle_per_thread),
                  SCENARIO(default_scope), SCENARIO(next_scope), SCENARIO(program_handle),
                  SCENARIO(runtime_handle), SCENARIO(resolved), SCENARIO(resolved_per_thread),
                  SCENARIO(unusual_requests), SCENARIO(context_of_version), SCENARIO(probe))
