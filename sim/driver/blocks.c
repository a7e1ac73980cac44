/* Hands out addresses, and finds the block that an address is in. */
#include <search.h>

#include <errno.h>

#include "driver.h"

struct block_list all_blocks;
static void *by_address;

CUdeviceptr addresses_take(size_t bytes, size_t alignment, int protection)
{
    if (bytes > LARGEST_REQUEST_BYTES)
        return 0;
    bytes = round_up(bytes, SIM_PAGE_BYTES);
    alignment = alignment > SIM_PAGE_BYTES ? alignment : SIM_PAGE_BYTES;
    int error_number = errno;
    char *start = mmap(NULL, bytes + alignment, protection,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    errno = error_number;
    if (start == MAP_FAILED)
        return 0;
    size_t lead = round_up((uintptr_t)start, alignment) - (uintptr_t)start;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + bytes, alignment - lead);
    madvise(start + lead, bytes, MADV_NOHUGEPAGE);
    madvise(start + lead, bytes, MADV_DONTDUMP);
    return (uintptr_t)start + lead;
}

void addresses_give_back(CUdeviceptr address, size_t bytes)
{
    munmap(as_pointer(address), round_up(bytes, SIM_PAGE_BYTES));
}

/* Ranges that overlap compare equal. */
static int compare(const void *left, const void *right)
{
    const struct block *a = left;
    const struct block *b = right;
    if (a->address < b->address)
        return b->address - a->address >= a->bytes ? -1 : 0;
    return a->address - b->address >= b->bytes;
}

struct block *block_add(struct block block)
{
    struct block *added = host_allocate(sizeof block);
    *added = block;
    if (!tsearch(added, &by_address, compare))
        abort();
    LIST_INSERT_HEAD(&all_blocks, added, link);
    return added;
}

struct block *block_overlapping(CUdeviceptr address, size_t bytes)
{
    struct block key = {.address = address, .bytes = bytes};
    struct block **found = tfind(&key, &by_address, compare);
    return found ? *found : NULL;
}

struct block *block_at(CUdeviceptr address)
{
    struct block *block = block_overlapping(address, 1);
    return block && block->address == address ? block : NULL;
}

void block_remove(struct block *block)
{
    tdelete(block, &by_address, compare);
    LIST_REMOVE(block, link);
    free(block);
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    ENTER();
    const struct block *block = block_overlapping(address, 1);
    REQUIRE(block, NOT_FOUND);
    if (base)
        *base = block->address;
    if (bytes)
        *bytes = block->bytes;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER();
    const struct block *block = block_overlapping(address, 1);
    REQUIRE(value && block, INVALID_VALUE);
    bool on_host = block->gpu == SIM_HOST;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = block->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = address;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        REQUIRE(on_host || block->kind == BLOCK_MANAGED, INVALID_VALUE);
        *(void **)value = as_pointer(address);
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = block->kind == BLOCK_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = block->device;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = block->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = block->bytes;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = block->kind == BLOCK_POOL ? block->pool : NULL;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}
