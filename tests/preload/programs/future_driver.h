/* A function with arguments in every place that one can be. It runs out unless `size` is 0. */
#pragma once

#include "sim_cuda.h"

#define FUTURE_VERSION 99000

struct ballast {
    long words[8];
};
#define BALLAST ((struct ballast){{11, 12, 13, 14, 15, 16, 17, 18}})

int cuMemAlloc_v9(size_t size, struct ballast ballast, float share, int a, int b, int c, int d,
                  int e, int f, int g, int h);
