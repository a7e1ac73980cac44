/* cuBLASLt: handles, and one algorithm for any product, which needs no workspace. */
#include "standin.h"

struct heuristic_result {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
};

MAKE_HANDLE(cublasLtCreate)
MAKE_HANDLE(cublasLtMatmulDescCreate)
MAKE_HANDLE(cublasLtMatmulPreferenceCreate)
MAKE_HANDLE(cublasLtMatrixLayoutCreate)

int cublasLtMatmulAlgoGetHeuristic(UNUSED void *handle, UNUSED void *operation, UNUSED void *a,
                                   UNUSED void *b, UNUSED void *c, UNUSED void *d,
                                   UNUSED void *preference, UNUSED int wanted,
                                   struct heuristic_result *results, int *count)
{
    *results = (struct heuristic_result){.waves = 1};
    *count = 1;
    return 0;
}
