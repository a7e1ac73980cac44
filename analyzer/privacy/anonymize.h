/* Hides the names of models and of the user's own code. It keeps only what it knows to be public.
 */
#pragma once

#include "analyzer/report/postmortem.h"

struct anonymizer;

/* `report` is of the launch as it is. */
struct anonymizer *anonymizer_new(const struct postmortem *report);

/* The new text of a process's string, or NULL if it stays. */
const char *anonymize_string(const struct anonymizer *anonymizer, size_t process, uint64_t id);

/* The new text of any other record, or NULL if the record must go. */
const char *anonymize_text(struct anonymizer *anonymizer, enum vlmt_record_type type,
                           const char *text);

/* Rules that say of each renamed frame what was said of the original. */
const char *anonymizer_rules(const struct anonymizer *anonymizer);
