/* An LD_AUDIT module that loads the simulator's libraries in place of NVIDIA's, by whatever path
 * they are asked for. The engines' DT_RPATH beats LD_LIBRARY_PATH, and a preload would make the
 * libraries global.
 *
 * SIM_HOME is the folder of the simulator's libraries. SIM_LIBRARIES is one for the stubs. */
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "stub.h"

static const struct replacement {
    const char *pattern, *standin;
    bool has_stub; /* for the real library's other functions */
} replacements[] = {
    {"libcuda.so*", "libcuda.so.1", false},
    {"libnvidia-ml.so*", "libnvidia-ml.so.1", false},
    {"libcudart[.-]*so.12*", "libcudart-12.so", true},
    {"libcudart[.-]*so.13*", "libcudart-13.so", true},
    {"libcublas.so*", "libcublas-any.so", true},
    {"libcublasLt.so*", "libcublasLt-any.so", true},
    {"libcudnn.so*", "libcudnn-any.so", true},
    {"libnccl.so*", "libnccl-any.so", true},
};

/* The loader's lock is held. */
static char standin[PATH_MAX], stub[PATH_MAX];
static const char *home, *stubs;

unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* Processes may get here together, so each writes a file of its own, and renames it. */
static bool make_stub(const char *real, const struct stat *status, const char *name)
{
    struct stat own;
    char folder[PATH_MAX], draft[PATH_MAX];
    if (stat(standin, &own) != 0)
        return false;
    snprintf(folder, sizeof folder, "%s/%lx-%lx-%lx", stubs, (long)status->st_ino,
             (long)status->st_size, (long)own.st_mtime);
    errno = ENAMETOOLONG;
    if (snprintf(stub, sizeof stub, "%s/%s", folder, name) >= PATH_MAX ||
        snprintf(draft, sizeof draft, "%s/%d", folder, getpid()) >= PATH_MAX)
        return false;
    mkdir(folder, 0700);
    return access(stub, R_OK) == 0 ||
           (stub_write(draft, real, standin) && rename(draft, stub) == 0);
}

/* The loader tries a bare name in one folder after another, and the system's come last. A program
 * whose real library is in none of them gets the stand-in alone. */
static const char *replace(const struct replacement *row, const char *path, const char *name,
                           unsigned step)
{
    struct stat status;
    snprintf(standin, sizeof standin, "%s/%s", home, row->standin);
    if (!row->has_stub || !strcmp(name, row->standin))
        return standin;
    if (name == path || !strncmp(path, stubs, strlen(stubs)))
        return path;
    if (stat(path, &status) != 0)
        return step == LA_SER_DEFAULT && strstr(name, "libcudart") ? standin : path;
    if (make_stub(path, &status, name))
        return stub;
    fprintf(stderr, "simulated GPU: cannot stand in for %s: %s\n", path, strerror(errno));
    return NULL;
}

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned step)
{
    (void)cookie;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    home = getenv("SIM_HOME");
    stubs = getenv("SIM_LIBRARIES");
    if (!home || !stubs)
        return (char *)path;
    for (size_t i = 0; i < sizeof replacements / sizeof *replacements; i++)
        if (!fnmatch(replacements[i].pattern, name, 0) || !strcmp(replacements[i].standin, name))
            return (char *)replace(&replacements[i], path, name, step);
    return (char *)path;
}
