/* Takes over the terminal for a view that is drawn again and again, and gives it back, also at a
 * signal or an error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void tty_open(void);
void tty_close(void);
size_t tty_lines(void);

/* Shows as many lines of `text` as fit, and `footer` on the last. */
void tty_show(const char *text, const char *footer);

/* Waits for that long, or for a new size. Returns false if the user has had enough. */
bool tty_wait(int milliseconds);
