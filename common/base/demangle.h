/* Makes C++ symbols readable, for people and for rules. */
#pragma once

/* Returns the qualified name of the function, to be freed, with no return type, template arguments
 * or parameters. Returns NULL if `symbol` is not a C++ name. May use a few hundred KiB of stack. */
char *demangle_function(const char *symbol);
