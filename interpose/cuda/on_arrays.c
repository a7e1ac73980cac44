/* Estimates the size of a CUDA array, which the driver does not tell, from its description. */
#include "interpose/cuda/on_arrays.h"

#include "interpose/events/on_memory.h"

static size_t at_least_one(size_t count)
{
    return count ? count : 1;
}

static void record_array(struct call *call, const void *out, struct cu_extent size,
                         size_t item_bytes, unsigned levels, unsigned flags)
{
    bool has_layers = flags & (CU_ARRAY_LAYERED | CU_ARRAY_CUBEMAP);
    size_t bytes = 0;
    for (unsigned level = 0; level < at_least_one(levels) && level < 64; level++) {
        size_t depth = has_layers ? size.depth : size.depth >> level;
        if (level && !((size.width | size.height | (has_layers ? 0 : size.depth)) >> level))
            break;
        bytes += at_least_one(size.width >> level) * at_least_one(size.height >> level) *
                 at_least_one(depth) * item_bytes;
    }
    /* These are backed later, by memory that cuMemCreate counts. */
    on_alloc(call, VLMT_ARRAY, out, flags & (CU_ARRAY_SPARSE | CU_ARRAY_DEFERRED) ? 0 : bytes);
}

/* Planar and block-compressed formats count as one byte a channel. */
static size_t channel_bytes(int format)
{
    switch (format) {
    case 0x03: /* unsigned, signed and floating, 32 bits */
    case 0x0a:
    case 0x20:
        return 4;
    case 0x02: /* the same, 16 bits */
    case 0x09:
    case 0x10:
    case 0xc3 ... 0xc5: /* normalised, 16 bits */
    case 0xc9 ... 0xcb:
        return 2;
    default:
        return 1;
    }
}

void on_array_2d(struct call *call, const void *out, const struct cu_array_2d *shape)
{
    if (shape)
        record_array(call, out, (struct cu_extent){shape->width, shape->height, 0},
                     channel_bytes(shape->format) * shape->channels, 1, 0);
}

void on_array_3d(struct call *call, const void *out, const struct cu_array_3d *shape,
                 unsigned levels)
{
    if (shape)
        record_array(call, out, (struct cu_extent){shape->width, shape->height, shape->depth},
                     channel_bytes(shape->format) * shape->channels, levels, shape->flags);
}

void on_runtime_array(struct call *call, const void *out, const struct cu_channels *item,
                      struct cu_extent size, unsigned levels, unsigned flags)
{
    if (item)
        record_array(call, out, size,
                     ((size_t)item->x_bits + item->y_bits + item->z_bits + item->w_bits) / 8,
                     levels, flags);
}
