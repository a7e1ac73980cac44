/* Names the changes. */
#include "analyzer/diagnose/finding.h"

#define CHANGE_NAME(enumerator, name) name,
const char *const change_names[CHANGE_KIND_COUNT] = {CHANGES(CHANGE_NAME)};
