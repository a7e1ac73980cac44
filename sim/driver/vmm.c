/* Virtual memory management: memory lasts until its last reference and last mapping are gone. */
#include "driver.h"

/* What cuMemCreate takes; its address is the handle. */
struct backing {
    CUmemAllocationProp prop;
    size_t bytes;
    int gpu;
    bool imported; /* booked to the process that made it */
    unsigned references;
    unsigned mappings;
};

struct reservation {
    CUdeviceptr address;
    size_t bytes;
    LIST_ENTRY(reservation) link;
};

static LIST_HEAD(, reservation) reservations;

static bool is_whole_pages(uint64_t bytes)
{
    return bytes && bytes % SIM_PAGE_BYTES == 0;
}

static struct reservation *reservation_holding(CUdeviceptr address, size_t bytes)
{
    struct reservation *range = LIST_FIRST(&reservations);
    while (range && !(address >= range->address && bytes <= range->bytes &&
                      address - range->address <= range->bytes - bytes))
        range = LIST_NEXT(range, link);
    return range;
}

static struct backing *backing_of(CUmemGenericAllocationHandle handle)
{
    struct backing *backing = as_pointer(handle);
    return handle_is(backing, HANDLE_BACKING) && backing->references ? backing : NULL;
}

static CUmemGenericAllocationHandle add_backing(struct backing backing)
{
    struct backing *added = handle_new(HANDLE_BACKING, sizeof backing);
    *added = backing;
    added->references = 1;
    added->mappings = 0;
    return (uintptr_t)added;
}

static void delete_if_unused(struct backing *backing)
{
    if (backing->references || backing->mappings)
        return;
    if (!backing->imported) {
        ledger_give_back(backing->gpu, backing->bytes);
        ledger_count_free(backing->gpu, backing->bytes);
    }
    handle_delete(backing);
}

/* True if the range is a run of whole mappings, with no gap. */
static bool is_mapped(CUdeviceptr address, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const struct block *block = block_at(address + done);
        if (!block || block->kind != BLOCK_MAPPING || block->bytes > bytes - done)
            return false;
        done += block->bytes;
    }
    return bytes > 0;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option)
{
    (void)option;
    ENTER();
    REQUIRE(bytes && prop, INVALID_VALUE);
    *bytes = SIM_PAGE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    (void)hint;
    ENTER();
    REQUIRE(address && is_whole_pages(bytes) && !flags, INVALID_VALUE);
    REQUIRE((alignment & (alignment - 1)) == 0, INVALID_VALUE);
    CUdeviceptr taken = addresses_take(bytes, alignment, PROT_NONE);
    REQUIRE(taken, OUT_OF_MEMORY);
    struct reservation *range = host_allocate(sizeof *range);
    *range = (struct reservation){.address = taken, .bytes = bytes};
    LIST_INSERT_HEAD(&reservations, range, link);
    *address = taken;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
    ENTER();
    struct reservation *range = reservation_holding(address, bytes);
    REQUIRE(range && range->bytes == bytes && !block_overlapping(address, bytes), INVALID_VALUE);
    addresses_give_back(address, bytes);
    LIST_REMOVE(range, link);
    free(range);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    ENTER();
    REQUIRE(handle && is_whole_pages(bytes) && prop && !flags, INVALID_VALUE);
    REQUIRE(prop->type == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    REQUIRE(prop->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, NOT_SUPPORTED);
    int gpu;
    TRY(location_gpu(prop->location, &gpu));
    REQUIRE(ledger_take(gpu, bytes), OUT_OF_MEMORY);
    ledger_count_allocation(gpu, bytes);
    *handle = add_backing((struct backing){.prop = *prop, .bytes = bytes, .gpu = gpu});
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER();
    struct backing *backing = backing_of(handle);
    REQUIRE(backing, INVALID_VALUE);
    backing->references--;
    delete_if_unused(backing);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER();
    struct backing *backing = backing_of(handle);
    REQUIRE(backing && is_whole_pages(address) && is_whole_pages(bytes) && !flags, INVALID_VALUE);
    REQUIRE(!offset && bytes <= backing->bytes, INVALID_VALUE);
    REQUIRE(reservation_holding(address, bytes) && !block_overlapping(address, bytes),
            INVALID_VALUE);
    REQUIRE(mprotect(as_pointer(address), bytes, PROT_READ | PROT_WRITE) == 0, OUT_OF_MEMORY);
    backing->mappings++;
    block_add((struct block){
        .address = address,
        .bytes = bytes,
        .kind = BLOCK_MAPPING,
        .device = backing->gpu == SIM_HOST ? 0 : location_device(backing->prop.location),
        .gpu = backing->gpu,
        .backing = backing});
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    ENTER();
    REQUIRE(is_mapped(address, bytes), INVALID_VALUE);
    for (size_t done = 0; done < bytes;) {
        struct block *block = block_at(address + done);
        done += block->bytes;
        block->backing->mappings--;
        delete_if_unused(block->backing);
        block_remove(block);
    }
    madvise(as_pointer(address), bytes, MADV_DONTNEED);
    mprotect(as_pointer(address), bytes, PROT_NONE);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER();
    REQUIRE(access && count && is_mapped(address, bytes), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *pointer)
{
    ENTER();
    struct block *block = block_overlapping((uintptr_t)pointer, 1);
    REQUIRE(handle && block && block->kind == BLOCK_MAPPING, INVALID_VALUE);
    block->backing->references++;
    *handle = (uintptr_t)block->backing;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *prop,
                                                CUmemGenericAllocationHandle handle)
{
    ENTER();
    const struct backing *backing = backing_of(handle);
    REQUIRE(prop && backing, INVALID_VALUE);
    *prop = backing->prop;
    return CUDA_SUCCESS;
}

/* The descriptor carries a description of the memory, and does not keep it alive. */
CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER();
    const struct backing *backing = backing_of(handle);
    REQUIRE(shareable && backing && !flags, INVALID_VALUE);
    REQUIRE(type && type == backing->prop.requestedHandleTypes, INVALID_VALUE);
    int fd = memfd_create("sim-exported", MFD_CLOEXEC);
    REQUIRE(fd >= 0, OPERATING_SYSTEM);
    if (write(fd, backing, sizeof *backing) != sizeof *backing) {
        close(fd);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    *(int *)shareable = fd;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                        CUmemAllocationHandleType type)
{
    ENTER();
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, NOT_SUPPORTED);
    struct backing backing;
    ssize_t length = pread((int)(intptr_t)shareable, &backing, sizeof backing, 0);
    REQUIRE(handle && length == sizeof backing, INVALID_VALUE);
    backing.imported = true;
    *handle = add_backing(backing);
    return CUDA_SUCCESS;
}
