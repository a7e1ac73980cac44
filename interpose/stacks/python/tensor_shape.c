/* PyTorch's releases move these fields, so each is believed only if it checks out. */
#include "interpose/stacks/python/tensor_shape.h"

#include <stdatomic.h>

#include "interpose/base/os.h"

enum {
    /* The Python object points to its TensorImpl, in older releases after a flag. */
    IMPLEMENTATION = 16,
    /* Somewhere in this range is the rank; then 5 sizes, 5 strides, an offset and the count. */
    FIRST_RANK = 48,
    LAST_RANK = 72, /* with any more, the count could lie beyond the object */
    RANK_TO_COUNT = 8 * (1 + 2 * TENSOR_MAX_RANK + 1),
    /* After the count come the type of an element, and the device's type. */
    RANK_TO_TYPE = RANK_TO_COUNT + 8,
    RANK_TO_DEVICE = RANK_TO_TYPE + 2,
    COPY_BYTES = LAST_RANK + RANK_TO_TYPE + 8,
    C10_CUDA = 1,
    C10_META = 14,
    /* One of these points to what autograd knows of the tensor. */
    FIRST_META = 24,
    LAST_META = 32,
    META_BYTES = 512,
};

static _Atomic(const char *) plain_table; /* of virtual functions; subclasses may call Python */
static _Atomic(const char *) meta_table;
static bool (*_Atomic requires_grad)(const void *implementation);

void tensor_shape_set_up(const char *c10)
{
    requires_grad = loader_find_in(c10, "_ZNK3c1010TensorImpl13requires_gradEv", NULL);
    const char *table = loader_find_in(c10, "_ZTVN3c1010TensorImplE", NULL);
    plain_table = table && requires_grad ? table + 2 * sizeof(void *) : NULL;
    table = loader_find_anywhere("_ZTVN5torch8autograd12AutogradMetaE", NULL);
    meta_table = table ? table + 2 * sizeof(void *) : NULL;
}

static bool read_sizes(const char *rank_field, struct tensor_shape *shape)
{
    uint64_t rank = FIELD(uint64_t, rank_field, 0), count = 1;
    for (uint64_t i = 0; i < TENSOR_MAX_RANK; i++) {
        shape->sizes[i] = i < rank ? FIELD(uint64_t, rank_field, 8 * (1 + i)) : 0;
        count *= i < rank ? shape->sizes[i] : 1;
    }
    return rank && rank <= TENSOR_MAX_RANK && count &&
           count == FIELD(uint64_t, rank_field, RANK_TO_COUNT);
}

static const char *implementation_of(const void *object)
{
    bool has_flag =
        FIELD(uint8_t, object, IMPLEMENTATION) == 1 || !FIELD(uintptr_t, object, IMPLEMENTATION);
    return POINTER(object, IMPLEMENTATION + (has_flag ? 8 : 0));
}

/* Returns where the rank is, or NULL. */
static const char *find_sizes(const char *tensor, struct tensor_shape *shape)
{
    for (int at = FIRST_RANK; at <= LAST_RANK && POINTER(tensor, 0) == plain_table; at += 8)
        if (read_sizes(tensor + at, shape))
            return tensor + at;
    return NULL;
}

bool tensor_shape_read(const void *object, struct tensor_shape *shape)
{
    const void *type = POINTER(object, OBJECT_TYPE), *base = POINTER(type, TYPE_BASE);
    if (!plain_table || !base || strcmp(POINTER(type, TYPE_NAME), "Tensor") != 0 ||
        strncmp(POINTER(base, TYPE_NAME), "torch._C.", strlen("torch._C.")) != 0)
        return false;
    const char *tensor = implementation_of(object);
    if (!os_is_readable((uintptr_t)tensor) || !find_sizes(tensor, shape))
        return false;
    shape->requires_grad = atomic_load(&requires_grad)(tensor);
    return true;
}

static void copy_implementation(struct heap *heap, uintptr_t object, char copy[COPY_BYTES])
{
    heap_read(heap, object, 0, copy, IMPLEMENTATION + 16);
    heap_read(heap, (uintptr_t)implementation_of(copy), 0, copy, COPY_BYTES);
}

bool tensor_shape_peek(struct heap *heap, uintptr_t object, struct tensor_shape *shape)
{
    char name[sizeof "Tensor" + 1];
    _Alignas(8) char copy[COPY_BYTES];
    uintptr_t type = heap_word(heap, object, OBJECT_TYPE);
    heap_c_string(heap, heap_word(heap, type, TYPE_NAME), name, sizeof name);
    if (!plain_table || strcmp(name, "Tensor") != 0)
        return false;
    copy_implementation(heap, object, copy);
    return find_sizes(copy, shape);
}

/* PyTorch is asked about copies, which no other thread can free. It reads two of their fields. */
static bool copy_requires_grad(struct heap *heap, const char *copy)
{
    _Alignas(8) char meta[META_BYTES];
    const void *stand_in[COPY_BYTES / 8] = {[FIRST_META / 8] = meta, [LAST_META / 8] = meta};
    for (int at = FIRST_META; at <= LAST_META && meta_table; at += 8) {
        heap_read(heap, FIELD(uintptr_t, copy, at), 0, meta, sizeof(void *));
        if (POINTER(meta, 0) == meta_table) {
            heap_read(heap, FIELD(uintptr_t, copy, at), 8, meta + 8, sizeof meta - 8);
            return atomic_load(&requires_grad)(stand_in);
        }
    }
    return false;
}

bool tensor_facts_peek(struct heap *heap, uintptr_t object, struct tensor_facts *facts)
{
    /* By c10's ScalarType: from uint8 to bfloat16, and then the floats of 8 bits. */
    static const uint8_t widths[] = {1,  1, 2, 4, 8, 2, 4,        8, 4, 8,
                                     16, 1, 1, 1, 4, 2, [23] = 1, 1, 1, 1};
    _Alignas(8) char copy[COPY_BYTES];
    struct tensor_shape shape;
    *facts = (struct tensor_facts){0};
    copy_implementation(heap, object, copy);
    if (!plain_table || POINTER(copy, 0) != plain_table)
        return false;
    const char *rank = find_sizes(copy, &shape);
    if (!rank) /* a scalar, or an empty tensor */
        return true;
    unsigned type = FIELD(uint16_t, rank, RANK_TO_TYPE),
             device = FIELD(uint8_t, rank, RANK_TO_DEVICE);
    *facts = (struct tensor_facts){FIELD(uint64_t, rank, RANK_TO_COUNT),
                                   type < sizeof widths ? widths[type] : 0,
                                   device == C10_CUDA   ? TENSOR_ON_GPU
                                   : device == C10_META ? TENSOR_NOWHERE
                                                        : TENSOR_ELSEWHERE,
                                   copy_requires_grad(heap, copy)};
    return facts->element_bytes;
}
