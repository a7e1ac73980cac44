/* An LD_AUDIT module that loads a library from the folder SIM_LIBRARIES if one of its name is
 * there. The engines' DT_RPATH beats LD_LIBRARY_PATH, and a preload would make the libraries
 * global. */
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    static char path[PATH_MAX]; /* the loader's lock is held */
    (void)cookie;
    const char *folder = getenv("SIM_LIBRARIES");
    if (flag != LA_SER_ORIG || !folder)
        return (char *)name;
    const char *slash = strrchr(name, '/');
    snprintf(path, sizeof path, "%s/%s", folder, slash ? slash + 1 : name);
    return access(path, R_OK) == 0 ? path : (char *)name;
}
