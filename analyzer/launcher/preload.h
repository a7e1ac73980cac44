/* Finds libvlmtrace.so, and has it loaded into the programs that this process starts. */
#pragma once

/* The library's path, or NULL; and where it was looked for. */
const char *preload_find(void);
const char *preload_why_missing(void);

/* Why that path will not do for LD_PRELOAD, or NULL. */
const char *preload_caveat(const char *library);

/* Sets LD_PRELOAD, unless that has the library already. Returns NULL, or why it cannot. */
const char *preload_add(void);
