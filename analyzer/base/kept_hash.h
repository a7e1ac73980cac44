/* uthash, for tables of kept items. A table's own memory is kept too, so it needs no clearing, and
 * an addition that finds no memory ends the command. */
#pragma once

#include "analyzer/base/arena.h"

#define uthash_malloc(size) keep(malloc(size))
#define uthash_free(memory, size) ((void)0)
#include "common/base/hash.h"
