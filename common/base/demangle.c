/* Shortens what GCC's demangler gives to the bare name of the function. */
#include "common/base/demangle.h"

#include <stddef.h>
#include <string.h>

/* Plain C, from libsupc++.a. It brings nothing else of the C++ runtime with it. */
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

static const char anonymous[] = "(anonymous namespace)::";

/* Copies "operator" and its sign, whose brackets open nothing. */
static void copy_operator(const char **in, char **out)
{
    size_t length = strlen("operator");
    const char *sign = *in + length;
    length += strncmp(sign, "()", 2) ? strspn(sign, "<>=-") : 2;
    memmove(*out, *in, length);
    *in += length;
    *out += length;
}

static void shorten(char *name)
{
    char *out = name;
    int depth = 0;
    for (const char *in = name; *in;) {
        if (!strncmp(in, anonymous, sizeof anonymous - 1)) {
            in += sizeof anonymous - 1;
        } else if (!depth && !strncmp(in, "operator", strlen("operator"))) {
            copy_operator(&in, &out);
            if (*in == ' ' && in[1] != '<')
                *out++ = *in++; /* operator new */
        } else if (strchr("<([", *in)) {
            depth++;
            in++;
        } else if (depth) {
            depth -= strchr(">)]", *in++) != NULL;
        } else if (*in == ' ') {
            size_t qualifier = strncmp(in, " const", 6) ? 0 : 6;
            if (!qualifier && !strchr("<[&", in[1]))
                out = name; /* what came before was the return type */
            in += qualifier ? qualifier : 1;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

char *demangle_function(const char *symbol)
{
    if (strncmp(symbol, "_Z", 2) != 0)
        return NULL;
    int status;
    char *name = __cxa_demangle(symbol, NULL, NULL, &status);
    if (name)
        shorten(name);
    return name;
}
