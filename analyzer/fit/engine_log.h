/* Reads what an engine wrote in a dry run. */
#pragma once

/* The number after the last `words`, or 0. They may be NULL. */
double engine_log_number(const char *path, const char *words);

/* The line that best says why it failed, or "". */
const char *engine_log_error(const char *path);
