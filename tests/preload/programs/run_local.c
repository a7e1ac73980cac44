/* Opens a library RTLD_LOCAL, as Python opens an extension, and runs its `main`. */
#include "check.h"
#include <dlfcn.h>

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    int (*library_main)(int, char **) = dlsym(library, "main");
    REQUIRE(library_main);
    return library_main(argc - 1, argv + 1);
}
