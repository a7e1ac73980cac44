/* The tracer's life in one process: idle until the first use of a GPU, then on until exit. */
#pragma once

#include <stdbool.h>

/* Reads the settings and joins or begins a launch. Only the first call does anything. */
void session_load(void);

/* Starts the trace if this is the first use of a GPU. Returns whether events are being recorded. */
bool session_start(void);

/* Records a mark, or keeps it until the trace starts. */
void session_mark(const char *name);

/* Call with the exit status. Safe in a signal handler and in the child of a vfork. */
void session_exit(int status);

/* The program has signalled another process to stop. Safe where session_exit is. */
void session_see_signal_sent(void);

/* Prints a summary that was being held back. Safe where session_exit is. */
void session_abort(void);
