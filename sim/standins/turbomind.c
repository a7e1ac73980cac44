/* Runs two of TurboMind's kernels on the host. TurboMind counts a sequence's tokens on the GPU, so
 * without them no request ever ends. Every token that it samples is 0. */
#include "../runtime/runtime.h"
#include "standin.h"

struct dim3 {
    unsigned x, y, z;
};

static const void *sampling, *length_criterion;
static _Thread_local struct dim3 pushed_grid;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __cudaRegisterFunction(void **module, const void *function, const char *name)
{
    (void)module;
    if (strstr(name, "_ZN9turbomind8samplingI"))
        sampling = function;
    else if (strstr(name, "_ZN9turbomind19length_criterion_v2E"))
        length_criterion = function;
}

unsigned __cudaPushCallConfiguration(struct dim3 grid)
{
    pushed_grid = grid;
    return 0;
}

int __cudaPopCallConfiguration(struct dim3 *grid)
{
    *grid = pushed_grid;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

cudaError_t cudaLaunchKernel(const void *function, struct dim3 grid, struct dim3 block,
                             void **arguments)
{
    (void)block;
    if (function == sampling) {
        int *tokens = *(int **)arguments[6], *lengths = *(int **)arguments[7];
        for (unsigned i = 0; i < grid.x; i++) {
            tokens[i] = 0;
            lengths[i]++;
        }
    } else if (function == length_criterion) {
        bool *finished = *(bool **)arguments[0];
        const int *lengths = *(int **)arguments[1], *limits = *(int **)arguments[2];
        for (int i = 0; i < *(int *)arguments[3]; i++)
            finished[i] |= lengths[i] >= limits[i];
    }
    return runtime_make_context();
}
