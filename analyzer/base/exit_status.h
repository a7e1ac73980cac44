/* The exit statuses that a shell gives a meaning. */
#pragma once

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128 /* a program that handles a signal adds it too */
};
