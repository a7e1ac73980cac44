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
};

static _Atomic(const char *) plain_table; /* of virtual functions; subclasses may call Python */
static bool (*_Atomic requires_grad)(const void *implementation);

void tensor_shape_set_up(const char *c10)
{
    requires_grad = loader_find_in(c10, "_ZNK3c1010TensorImpl13requires_gradEv", NULL);
    const char *table = loader_find_in(c10, "_ZTVN3c1010TensorImplE", NULL);
    plain_table = table && requires_grad ? table + 2 * sizeof(void *) : NULL;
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

static bool find_sizes(const char *tensor, struct tensor_shape *shape)
{
    for (int at = FIRST_RANK; at <= LAST_RANK && POINTER(tensor, 0) == plain_table; at += 8)
        if (read_sizes(tensor + at, shape))
            return true;
    return false;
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

bool tensor_shape_peek(struct heap *heap, uintptr_t object, struct tensor_shape *shape)
{
    char name[sizeof "Tensor" + 1];
    _Alignas(8) char copy[LAST_RANK + RANK_TO_COUNT + 8];
    uintptr_t type = heap_word(heap, object, OBJECT_TYPE);
    heap_c_string(heap, heap_word(heap, type, TYPE_NAME), name, sizeof name);
    if (!plain_table || strcmp(name, "Tensor") != 0)
        return false;
    heap_read(heap, object, 0, copy, IMPLEMENTATION + 16);
    heap_read(heap, (uintptr_t)implementation_of(copy), 0, copy, sizeof copy);
    return find_sizes(copy, shape);
}
