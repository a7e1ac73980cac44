/* Sees the exceptions that a Python program prints. An engine that refuses to start does so while
 * no allocation is under way, and perhaps in a process that has never used a GPU. */
#pragma once

/* Call at load. It does nothing unless a known interpreter is linked in, and has yet to start. */
void exceptions_set_up(void);
