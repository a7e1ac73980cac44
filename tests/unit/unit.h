/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/base/text.h"

/* Checks a string that the caller must free, and frees it. */
#define assert_fresh_string(actual, expected)   \
    do {                                        \
        char *actual_ = (actual);               \
        assert_non_null(actual_);               \
        assert_string_equal(actual_, expected); \
        free(actual_);                          \
    } while (0)

#define TEST(name) static void name(__attribute__((unused)) void **state)
