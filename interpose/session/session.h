/* The tracer's life in one process: idle until the first use of CUDA, then on until exit. */
#pragma once

#include <stdbool.h>

/* Whether events are being recorded. */
bool tracer_is_on(void);

/* Starts the trace if this is the first use of CUDA. Returns tracer_is_on(). */
bool tracer_start(void);

/* Turns the hooks into plain calls. */
void tracer_stop(void);

/* Records a mark, or keeps it until the trace starts. */
void tracer_mark(const char *name);

/* Valid once the trace has started. */
const char *tracer_path(void);
const char *tracer_report_command(void);
bool tracer_is_quiet(void);

/* Call with the exit status. Safe in a signal handler and in the child of a vfork. */
void tracer_exit(int status);

/* Prints a notice that was being held back. Safe where tracer_exit is. */
void tracer_abort(void);

/* Reads the settings and joins or begins a launch. Only the first call does anything. */
void tracer_load(void);
