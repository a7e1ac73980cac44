/* The names of facts and refusals. */
#include "common/engines/facts.h"

#define NAME_OF(enumerator, name) name,
const char *const fact_names[] = {FACTS(NAME_OF)};
const char *const refusal_names[] = {REFUSALS(NAME_OF)};
