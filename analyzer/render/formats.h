/* The table of formats. */
#pragma once

#include "analyzer/render/output_format.h"

/* Each is NAME_format, in NAME.c. */
#define FORMATS(X) X(text) X(json) X(markdown) X(html) X(perfetto) X(pytorch) X(folded)

#define DECLARE_FORMAT(name) extern const struct output_format name##_format;
FORMATS(DECLARE_FORMAT)

/* It ends with NULL. */
extern const struct output_format *const formats[];

/* The names of those that serve each use, as in "text|json". */
const char *formats_for_reports(void);
const char *formats_for_comparisons(void);
const char *formats_for_exports(void);

/* The one of that name; or else the one that the path asks for; or else text. Either may be NULL.
 */
const struct output_format *formats_choose(const char *name, const char *path);
