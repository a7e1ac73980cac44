/* Records the version of each package and library that appears in a stack, the first time. From a
 * hook, with none of our locks held. */
#pragma once

/* A Python file, which may be under site-packages. */
void packages_see_source(const char *path);

/* A shared library, whose real file name may end in its version. */
void packages_see_library(const char *path);
