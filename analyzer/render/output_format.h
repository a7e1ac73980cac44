/* A way to write a report. A renderer arranges what the report holds, and computes nothing. */
#pragma once

#include <stdio.h>

#include "analyzer/report/comparison.h"

struct output_format {
    const char *name;
    const char *files; /* patterns for the names of files that ask for it, in lower case; or NULL */
    bool is_export;    /* for another viewer */
    bool is_private;   /* for the user's own eyes and scripts; all others are meant for sharing */

    void (*render)(const struct postmortem *report, FILE *out);
    struct extras_wanted extras;

    /* For a dry run that left no trace. An export has none. */
    void (*render_answer)(const struct fit_answer *answer, FILE *out);

    void (*render_comparison)(const struct comparison *comparison, FILE *out); /* or NULL */
    struct extras_wanted comparison_extras;                                    /* of each side */
};
