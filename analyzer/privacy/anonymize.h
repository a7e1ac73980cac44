/* Hides the names of models and of the user's own code. It keeps only what it knows to be public.
 * `hidden` gives the same name the same number throughout. */
#pragma once

#include "analyzer/privacy/numbering.h"
#include "common/labels/catalog.h"

/* "hidden3", or "hidden3.py". */
const char *anonymize_name(struct numbering *hidden, const char *name);

/* Of a function, a class or an argument: "AcmeVisionAttention" becomes "Hidden7VisionAttention". */
const char *anonymize_identifier(struct numbering *hidden, const char *name);

/* Sets, by id, the new text of each string that a frame has. */
void anonymize_frames(struct numbering *hidden, const struct catalog *catalog,
                      const char **strings);

/* Of a program, a script or a model. A well-known program keeps its base name. */
const char *anonymize_path(struct numbering *hidden, const char *path);
const char *anonymize_process(struct numbering *hidden, const char *name);

/* The new value of a fact that is no command and no setting, or NULL if the fact must go. */
const char *anonymize_fact(struct numbering *hidden, const char *key, const char *value);
