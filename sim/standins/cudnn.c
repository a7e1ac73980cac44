/* cuDNN 9: handles, one engine for any graph, and batch normalisation. None needs a workspace. */
#include "standin.h"

enum {
    TYPE_INT64 = 3,
    ATTRIBUTE_HEURISTIC_RESULTS = 202,
};

MAKE_HANDLE(cudnnCreate)

/* PyTorch refuses a cuDNN older than the one that it was built with. */
size_t cudnnGetVersion(void)
{
    return 99900;
}

int cudnnBackendCreateDescriptor(UNUSED int type, void **descriptor)
{
    static char any;
    *descriptor = &any;
    return 0;
}

int cudnnBackendGetAttribute(UNUSED void *descriptor, int attribute, int type, int64_t wanted,
                             int64_t *count, void *values)
{
    if (type == TYPE_INT64 && values)
        memset(values, 0, wanted * sizeof(int64_t));
    if (count)
        *count = type == TYPE_INT64 || attribute == ATTRIBUTE_HEURISTIC_RESULTS;
    return 0;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    UNUSED void *handle, UNUSED int mode, UNUSED int operations, UNUSED void *x, UNUSED void *z,
    UNUSED void *y, UNUSED void *scale, UNUSED void *activation, size_t *size_bytes)
{
    *size_bytes = 0;
    return 0;
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(UNUSED void *handle, UNUSED int mode,
                                                      UNUSED int operations, UNUSED void *x,
                                                      UNUSED void *y, UNUSED void *dy,
                                                      UNUSED void *dz, UNUSED void *dx,
                                                      UNUSED void *dscale, UNUSED void *activation,
                                                      size_t *size_bytes)
{
    *size_bytes = 0;
    return 0;
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(UNUSED void *handle, UNUSED int mode,
                                                         UNUSED int operations,
                                                         UNUSED void *activation, UNUSED void *x,
                                                         size_t *size_bytes)
{
    *size_bytes = 0;
    return 0;
}
