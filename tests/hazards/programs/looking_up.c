/* RTLD_NEXT searches from its caller, and dlerror tells of the program's own look-ups only. */
#include "hazard.h"
#include <dlfcn.h>
#include <string.h>

int main(void)
{
    begin();
    dlerror();
    REQUIRE(dlsym(RTLD_DEFAULT, "main") == (void *)main && !dlsym(RTLD_NEXT, "main"));
    const char *error = dlerror();
    REQUIRE(error && strstr(error, "main") && !dlerror());

    REQUIRE(!dlsym(RTLD_DEFAULT, "cudaMalloc")); /* a hook's name, with no runtime loaded */
    error = dlerror();
    REQUIRE(error && strstr(error, "cudaMalloc"));

    CUresult (*next)(CUdeviceptr *, size_t) = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
    REQUIRE(next && !dlerror());
    CUdeviceptr block;
    MUST(next(&block, MIB));
    REQUIRE(!dlerror());

    REQUIRE(!dlsym(RTLD_DEFAULT, "no_such_name"));
    allocate(MIB);
    error = dlerror();
    REQUIRE(error && strstr(error, "no_such_name"));
    return 0;
}
