/* Arrays and mipmapped arrays, which are booked at the size of their elements. */
#include "driver.h"

#define LARGEST_SIDE (1 << 17)

struct array {
    CUcontext context;
    bool mipmapped;
    uint64_t bytes;
    LIST_ENTRY(array) link;
};

static LIST_HEAD(, array) arrays;

static unsigned channel_bytes(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    }
    return 0;
}

static uint64_t side(size_t size, unsigned level)
{
    return size >> level ? size >> level : 1;
}

/* Each level halves the sides, but not the number of layers; the last is one element. */
static uint64_t count_elements(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    bool layered = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t layers = layered ? side(shape->Depth, 0) : 1;
    uint64_t elements = 0;
    for (unsigned level = 0;; level++) {
        uint64_t layer = side(shape->Width, level) * side(shape->Height, level) *
                         (layered ? 1 : side(shape->Depth, level));
        elements += layer * layers;
        if (layer == 1 || level + 1 >= levels)
            return elements;
    }
}

static CUresult create(void **handle, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels,
                       bool mipmapped)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    TRY(capture_check_unsafe_call());
    REQUIRE(handle && shape && shape->Width && channel_bytes(shape->Format), INVALID_VALUE);
    REQUIRE(shape->Width <= LARGEST_SIDE && shape->Height <= LARGEST_SIDE &&
                shape->Depth <= LARGEST_SIDE,
            INVALID_VALUE);
    unsigned channels = shape->NumChannels;
    REQUIRE(channels == 1 || channels == 2 || channels == 4, INVALID_VALUE);

    uint64_t bytes = count_elements(shape, levels) * channels * channel_bytes(shape->Format);
    int gpu = device_gpu(context->device);
    REQUIRE(ledger_take(gpu, round_up(bytes, SIM_PAGE_BYTES)), OUT_OF_MEMORY);
    ledger_count_allocation(gpu, bytes);
    struct array *array = handle_new(HANDLE_ARRAY, sizeof *array);
    *array = (struct array){.context = context, .mipmapped = mipmapped, .bytes = bytes};
    LIST_INSERT_HEAD(&arrays, array, link);
    *handle = array;
    return CUDA_SUCCESS;
}

static CUresult destroy(struct array *array, bool mipmapped)
{
    ENTER();
    REQUIRE(handle_is(array, HANDLE_ARRAY) && array->mipmapped == mipmapped, INVALID_HANDLE);
    int gpu = device_gpu(array->context->device);
    ledger_give_back(gpu, round_up(array->bytes, SIM_PAGE_BYTES));
    ledger_count_free(gpu, array->bytes);
    LIST_REMOVE(array, link);
    handle_delete(array);
    return CUDA_SUCCESS;
}

void arrays_free_context(CUcontext context)
{
    for (struct array *array = LIST_FIRST(&arrays), *next; array; array = next) {
        next = LIST_NEXT(array, link);
        if (array->context == context)
            destroy(array, array->mipmapped);
    }
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    REQUIRE(shape, INVALID_VALUE);
    CUDA_ARRAY3D_DESCRIPTOR flat = {shape->Width,  shape->Height,      0,
                                    shape->Format, shape->NumChannels, 0};
    return cuArray3DCreate_v2(array, &flat);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return create((void **)array, shape, 1, false);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    return create((void **)array, shape, levels, true);
}

CUresult cuArrayDestroy(CUarray array)
{
    return destroy((struct array *)array, false);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    return destroy((struct array *)array, true);
}
