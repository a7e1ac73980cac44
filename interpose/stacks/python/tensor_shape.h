/* Reads the shape and the kind of a torch.Tensor, and never its contents. */
#pragma once

#include "interpose/stacks/python/heap.h"

enum {
    TENSOR_MAX_RANK = 5
};

struct tensor_shape {
    uint64_t sizes[TENSOR_MAX_RANK]; /* 0 beyond its rank */
    bool requires_grad;
};

/* `c10` is the path of that library. */
void tensor_shape_set_up(const char *c10);

/* The object must be alive. Returns false for any other object, a subclass, an empty tensor, or a
 * layout that is not known. */
bool tensor_shape_read(const void *object, struct tensor_shape *shape);

/* Likewise for an object that may be gone, but only the sizes. */
bool tensor_shape_peek(struct heap *heap, uintptr_t object, struct tensor_shape *shape);

struct tensor_facts {
    uint64_t elements;
    unsigned element_bytes;
    enum {
        TENSOR_ELSEWHERE,
        TENSOR_ON_GPU,
        TENSOR_NOWHERE, /* on the meta device */
    } place;
    bool requires_grad;
};

/* Of a tensor or a parameter that may be gone. Returns false for any other object, or a layout or
 * a type of element that is not known. */
bool tensor_facts_peek(struct heap *heap, uintptr_t object, struct tensor_facts *facts);
