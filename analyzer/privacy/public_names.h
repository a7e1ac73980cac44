/* The packages whose names and files tell nothing of their user. */
#pragma once

#include <stdbool.h>

bool public_has_package(const char *name);

/* The part of a path from such a package's folder on, or NULL. */
const char *public_part_of(const char *path);
