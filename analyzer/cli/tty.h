/* Takes over the terminal for a view that is drawn again and again, and gives it back at exit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void screen_open(void);
void screen_close(void);
size_t screen_lines(void);

/* Shows as many lines of `text` as fit, and `footer` on the last. */
void screen_show(const char *text, const char *footer);

/* Waits for that long, or for a new size. Returns false if the user has had enough. */
bool screen_wait(int milliseconds);
