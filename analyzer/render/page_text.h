/* Text for the page's script, cut to a length that goes with the page's detail. */
#pragma once

#include <jansson.h>

#include "analyzer/base/arena.h"

static inline json_t *page_text(const char *text, size_t detail)
{
    return json_string(clip(text, 200 + 4 * detail));
}
