/* Messages on stderr, and the exit statuses that go with them. */
#pragma once

enum exit_status {
    EXIT_REPORTED,
    EXIT_UNREADABLE,
    EXIT_WRONG_CALL
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* Prints one line, made safe for a terminal, on stderr. */
PRINTF_LIKE(1) void warn(const char *format, ...);
PRINTF_LIKE(2) _Noreturn void die(enum exit_status status, const char *format, ...);
