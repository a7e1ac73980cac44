/* cuDNN 9: handles, and one engine for any graph, which needs no workspace. */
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
