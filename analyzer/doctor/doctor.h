/* Checks whether tracing works on this machine. Each check prints one entry of the result. */
#pragma once

#include <stdbool.h>

#include "analyzer/base/list.h"

enum health {
    HEALTH_OK,
    HEALTH_ABSENT, /* there is nothing to check */
    HEALTH_WARNING,
    HEALTH_FAILED,
};

PRINTF_LIKE(3) void doctor_say(enum health health, const char *subject, const char *format, ...);
bool doctor_has_failed(void);

/* environment_checks.c */
void doctor_check_folder(void);
void doctor_check_preloads(void);

/* allocation_checks.c. The first returns whether there is a GPU. */
bool doctor_check_gpu(void);
void doctor_check_python(bool has_gpu, const char *chosen); /* NULL for the one on PATH */

bool doctor_has_seen(void); /* an allocation, in a trace */

/* probe.c: the programs that those checks start, as `vlmtrace doctor --probe NAME`. They print
 * lines of "ok|absent|warning|failed SUBJECT: TEXT" and of "allocated SUBJECT: BYTES". */
int doctor_probe(const char *name);
