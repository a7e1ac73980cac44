/* Looks for the library around the command itself. */
#include "analyzer/launcher/preload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"

static const char *own_folder(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    self = self ? self : realpath((const char *)getauxval(AT_EXECFN), NULL);
    if (!self)
        return "./";
    self[text_base_name(self) - self] = '\0';
    return keep(self);
}

const char *preload_find(void)
{
    static const char *const places[] = {"", "../lib/", "../lib64/", "../lib/x86_64-linux-gnu/",
                                         "../lib/aarch64-linux-gnu/"};
    for (size_t i = 0; i < COUNT(places); i++) {
        char *path = realpath(format("%s%slibvlmtrace.so", own_folder(), places[i]), NULL);
        if (path)
            return keep(path);
    }
    return NULL;
}

const char *preload_why_missing(void)
{
    return format("libvlmtrace.so is neither in %s nor in %s../lib", own_folder(), own_folder());
}

const char *preload_caveat(const char *library)
{
    return strpbrk(library, " :")
               ? "LD_PRELOAD cannot name a path with a space or a colon: copy the library elsewhere"
               : NULL;
}

/* Either list may be empty, and the second NULL. */
static const char *join(const char *first, const char *second)
{
    return !*first ? second : !second || !*second ? first : format("%s:%s", first, second);
}

/* A copy that is named without its folder, or is not there, may not load: ours takes its place.
 * LD_PRELOAD splits at spaces, but the search path does not. */
const char *preload_add(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    char *rest, *list = keep(strdup(preloaded ? preloaded : ""));
    const char *before = "", *after = "";
    for (const char *path; (path = strtok_r(list, ": ", &rest)); list = NULL) {
        if (!strstr(text_base_name(path), "libvlmtrace")) {
            after = join(after, path);
        } else if (strchr(path, '/') && (strchr(path, '$') || !access(path, R_OK))) {
            return NULL;
        } else {
            before = join(before, after);
            after = "";
        }
    }
    const char *library = preload_find();
    if (!library)
        return preload_why_missing();
    const char *name = text_base_name(library);
    if (strchr(library, ':'))
        return format("%s cannot be preloaded from a path with a colon in it", library);
    if (strchr(library, ' ')) {
        const char *folder = format("%.*s", (int)(name - library), library);
        setenv("LD_LIBRARY_PATH", join(folder, getenv("LD_LIBRARY_PATH")), 1);
        library = name;
    }
    setenv("LD_PRELOAD", join(join(before, library), after), 1);
    return NULL;
}
