/* Writes a shared library with no compiler. It has a real library's name, symbol versions and
 * functions, but those functions only return 0. */
#ifndef SIM_STUB_H
#define SIM_STUB_H

#include <stdbool.h>

/* The functions of `standin` are left to that library, which the stub loads. Returns false, with
 * errno set, if it cannot. */
bool stub_write(const char *path, const char *real, const char *standin);

#endif
