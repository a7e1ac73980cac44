/* The memory that belongs to a context: plain, pitched, managed, pinned and opened by IPC. */
#include "driver.h"

#define SMALL_BYTES (SIM_PAGE_BYTES / 2)
#define SLOTS (SIM_PAGE_BYTES / ALIGNMENT_BYTES)

/* Small requests share a page, so that each moves free memory by nothing or by 2 MiB. */
struct page {
    CUdeviceptr address;
    CUcontext context;
    size_t used_slots;
    char used[SLOTS];
    LIST_ENTRY(page) link;
};

struct ipc_handle {
    pid_t pid;
    int gpu;
    CUdeviceptr address;
    size_t bytes;
};

static LIST_HEAD(, page) pages;

static size_t physical_bytes(const struct block *block)
{
    if (block->kind == BLOCK_PLAIN)
        return round_up(block->bytes, SIM_PAGE_BYTES);
    return block->kind == BLOCK_PINNED ? block->bytes : 0;
}

static CUresult take_own_pages(struct block *block)
{
    block->address = addresses_take(block->bytes, 0, PROT_READ | PROT_WRITE);
    if (!block->address) {
        ledger_count_failure(block->gpu);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (ledger_take(block->gpu, physical_bytes(block)))
        return CUDA_SUCCESS;
    addresses_give_back(block->address, block->bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static size_t slots_of(const struct block *block)
{
    return round_up(block->bytes, ALIGNMENT_BYTES) / ALIGNMENT_BYTES;
}

static bool place_in_page(struct block *block, struct page *page)
{
    static const char unused[SLOTS];
    size_t slots = slots_of(block);
    if (page->context != block->context || page->used_slots + slots > SLOTS)
        return false;
    char *gap = memmem(page->used, SLOTS, unused, slots);
    if (!gap)
        return false;
    memset(gap, 1, slots);
    page->used_slots += slots;
    block->page = page;
    block->address = page->address + (gap - page->used) * ALIGNMENT_BYTES;
    return true;
}

static CUresult take_shared_page(struct block *block)
{
    for (struct page *page = LIST_FIRST(&pages); page; page = LIST_NEXT(page, link))
        if (place_in_page(block, page))
            return CUDA_SUCCESS;
    TRY(take_own_pages(block));
    struct page *page = host_allocate(sizeof *page);
    page->address = block->address;
    page->context = block->context;
    LIST_INSERT_HEAD(&pages, page, link);
    place_in_page(block, page);
    return CUDA_SUCCESS;
}

static void give_back_pages(const struct block *block)
{
    CUdeviceptr address = block->address;
    if (block->kind == BLOCK_PLAIN && block->page) {
        struct page *page = block->page;
        memset(page->used + (address - page->address) / ALIGNMENT_BYTES, 0, slots_of(block));
        page->used_slots -= slots_of(block);
        if (page->used_slots)
            return;
        address = page->address;
        LIST_REMOVE(page, link);
        free(page);
    }
    addresses_give_back(address, block->bytes);
    ledger_give_back(block->gpu, physical_bytes(block));
}

static CUresult describe(struct block *block, enum block_kind kind, size_t bytes)
{
    CUcontext context;
    TRY(context_current(&context));
    TRY(capture_check_unsafe_call());
    REQUIRE(bytes, INVALID_VALUE);
    bool on_host = kind == BLOCK_PINNED || kind == BLOCK_REGISTERED;
    *block = (struct block){.bytes = bytes,
                            .kind = kind,
                            .device = context->device,
                            .gpu = on_host ? SIM_HOST : device_gpu(context->device),
                            .context = context};
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, enum block_kind kind)
{
    ENTER();
    struct block block;
    TRY(describe(&block, kind, bytes));
    REQUIRE(address, INVALID_VALUE);
    bool small = kind == BLOCK_PLAIN && bytes <= SMALL_BYTES;
    TRY(small ? take_shared_page(&block) : take_own_pages(&block));
    ledger_count_allocation(block.gpu, bytes);
    *address = block_add(block)->address;
    return CUDA_SUCCESS;
}

static void release(struct block *block)
{
    if (block->kind != BLOCK_REGISTERED)
        give_back_pages(block);
    if (block->kind != BLOCK_IMPORTED)
        ledger_count_free(block->gpu, block->bytes);
    block_remove(block);
}

CUresult memory_free(struct block *block)
{
    REQUIRE(block, INVALID_VALUE);
    if (block->kind == BLOCK_GRAPH)
        return graph_free(block);
    if (block->kind == BLOCK_POOL) {
        pool_free(block);
        return CUDA_SUCCESS;
    }
    REQUIRE(block->kind == BLOCK_PLAIN || block->kind == BLOCK_MANAGED, INVALID_VALUE);
    release(block);
    return CUDA_SUCCESS;
}

void memory_free_context(CUcontext context)
{
    for (struct block *block = LIST_FIRST(&all_blocks), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        if (block->context == context)
            release(block);
    }
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    return allocate(address, bytes, BLOCK_PLAIN);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_bytes)
{
    REQUIRE(pitch && width <= LARGEST_REQUEST_BYTES, INVALID_VALUE);
    REQUIRE(element_bytes == 4 || element_bytes == 8 || element_bytes == 16, INVALID_VALUE);
    size_t bytes;
    if (__builtin_mul_overflow(round_up(width, ALIGNMENT_BYTES), height, &bytes))
        bytes = SIZE_MAX;
    TRY(allocate(address, bytes, BLOCK_PLAIN));
    *pitch = round_up(width, ALIGNMENT_BYTES);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
    return allocate(address, bytes, BLOCK_MANAGED);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER();
    TRY(capture_check_unsafe_call());
    return address ? memory_free(block_at(address)) : CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    REQUIRE(pointer, INVALID_VALUE);
    CUdeviceptr address = 0;
    if (bytes)
        TRY(allocate(&address, bytes, BLOCK_PINNED));
    *pointer = as_pointer(address);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **pointer, size_t bytes)
{
    return cuMemHostAlloc(pointer, bytes, 0);
}

CUresult cuMemFreeHost(void *pointer)
{
    ENTER();
    TRY(capture_check_unsafe_call());
    if (!pointer)
        return CUDA_SUCCESS;
    struct block *block = block_at((uintptr_t)pointer);
    REQUIRE(block && block->kind == BLOCK_PINNED, INVALID_VALUE);
    release(block);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    ENTER();
    struct block block;
    TRY(describe(&block, BLOCK_REGISTERED, bytes));
    REQUIRE(pointer, INVALID_VALUE);
    block.address = (uintptr_t)pointer;
    REQUIRE(!block_overlapping(block.address, bytes), HOST_MEMORY_ALREADY_REGISTERED);
    ledger_count_allocation(SIM_HOST, bytes);
    block_add(block);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pointer)
{
    ENTER();
    struct block *block = block_at((uintptr_t)pointer);
    REQUIRE(block && block->kind == BLOCK_REGISTERED, HOST_MEMORY_NOT_REGISTERED);
    release(block);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags)
{
    ENTER();
    const struct block *block = block_overlapping((uintptr_t)pointer, 1);
    REQUIRE(address && !flags && block && block->gpu == SIM_HOST, INVALID_VALUE);
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER();
    const struct block *block = block_overlapping(address, 1);
    REQUIRE(handle && block && block->kind == BLOCK_PLAIN, INVALID_VALUE);
    struct ipc_handle fields = {getpid(), block->gpu, block->address, block->bytes};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &fields, sizeof fields);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    (void)flags;
    ENTER();
    struct ipc_handle fields;
    memcpy(&fields, &handle, sizeof fields);
    struct block opened;
    TRY(describe(&opened, BLOCK_IMPORTED, fields.bytes));
    REQUIRE(address, INVALID_VALUE);
    REQUIRE(fields.pid != getpid(), INVALID_CONTEXT);

    struct block *block = LIST_FIRST(&all_blocks);
    while (block && !(block->kind == BLOCK_IMPORTED && block->context == opened.context &&
                      memcmp(&block->imported.handle, &handle, sizeof handle) == 0))
        block = LIST_NEXT(block, link);
    if (!block) {
        TRY(take_own_pages(&opened));
        block = block_add(opened);
        block->imported.handle = handle;
        block->imported.references = 0;
    }
    block->imported.references++;
    *address = block->address;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER();
    struct block *block = block_at(address);
    REQUIRE(block && block->kind == BLOCK_IMPORTED, INVALID_VALUE);
    if (--block->imported.references == 0)
        release(block);
    return CUDA_SUCCESS;
}
