/* Shows how far a long pass over the traces has come, if stderr is a terminal. */
#pragma once

#include <stdint.h>

/* Cheap enough to call every millisecond. Shows nothing in a command's first half second. */
void progress_show(uint64_t done, uint64_t all);

/* Ends the pass, and clears the line. */
void progress_end(void);

/* For work that nobody is waiting for. */
void progress_hide(void);
