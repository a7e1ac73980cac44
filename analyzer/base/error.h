/* Messages on stderr, and the exit statuses that go with them. */
#pragma once

enum exit_status {
    EXIT_REPORTED,
    EXIT_UNREADABLE,
    EXIT_WRONG_CALL,
    EXIT_FAILS, /* it does not fit, or a check fails */
    EXIT_CANNOT_TELL
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* Prints one line, made safe for a terminal, on stderr. */
PRINTF_LIKE(1) void warn(const char *format, ...);

/* Likewise, and ends the process. Output that is still in a buffer is dropped. */
PRINTF_LIKE(2) _Noreturn void die(enum exit_status status, const char *format, ...);

/* Allocates nothing, and takes no lock. */
_Noreturn void die_for_lack_of_memory(void);

/* Sets the one function that those two call first, or NULL. It must allocate nothing. */
void error_set_clean_up(void (*function)(void));
