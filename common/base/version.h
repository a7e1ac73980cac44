/* The version of the tracer and of the analyzer. */
#pragma once

#define VLMTRACE_VERSION "0.1.0"
