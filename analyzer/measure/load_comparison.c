/* Goes by the files, the classes, and the sizes of the tensors. */
#include "analyzer/measure/load_comparison.h"

#include <stdlib.h>

static int smallest_first(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The share of `some`, by bytes, that has a tensor of its own among `others`. Both are sorted. */
static double share_among(size_list some, size_list others)
{
    uint64_t bytes = 0, matched_bytes = 0;
    size_t at = 0;
    FOR_EACH (size, some) {
        while (at < others.count && others.items[at] + LOAD_PADDING_BYTES < *size)
            at++;
        bool is_matched = at < others.count && others.items[at] <= *size + LOAD_PADDING_BYTES;
        at += is_matched;
        matched_bytes += is_matched ? *size : 0;
        bytes += *size;
    }
    return bytes ? (double)matched_bytes / (double)bytes : 0;
}

static bool is_near(uint64_t one, uint64_t other)
{
    return larger(one, other) - smaller(one, other) <= larger(one / 128, LOAD_PADDING_BYTES);
}

static bool repeats(const struct model_load *load, const struct model_load *earlier)
{
    bool has_files = load->files.bytes && earlier->files.bytes;
    bool has_classes = load->class_name && earlier->class_name;
    if (!earlier->held_bytes || (has_files && load->files.bytes != earlier->files.bytes) ||
        (has_classes && load->class_name != earlier->class_name))
        return false;
    /* A model that is quantised as it loads takes less than it counts. */
    if (load->counted_bytes && earlier->held_bytes >= earlier->files.bytes &&
        earlier->files.bytes && !is_near(load->counted_bytes, earlier->held_bytes) &&
        !is_near(load->counted_bytes, earlier->files.bytes))
        return false;
    /* transformers takes what is cached off the room that it reserves. */
    if (!load->sizes.count)
        return load->reserved_bytes &&
               (has_files || has_classes ? load->reserved_bytes / 11 * 10 <= earlier->held_bytes
                                         : is_near(load->reserved_bytes, earlier->reserved_bytes));
    if (!load->is_unfinished && (load->held_bytes < earlier->held_bytes / 4 * 3 ||
                                 load->held_bytes / 4 * 3 > earlier->held_bytes))
        return false;
    /* A loader may hold a tensor for a moment that the finished model has no more. */
    bool begins_alike =
        load->is_unfinished && load->follows_work && load->first_bytes == earlier->first_bytes;
    return share_among(load->sizes, earlier->sizes) >= (begins_alike ? 0.25 : 0.9) &&
           (has_files || has_classes || is_near(load->first_bytes, earlier->first_bytes) ||
            load->sizes.count >= 3 || load->is_read || earlier->is_read ||
            (earlier->files.bytes && !load->follows_work));
}

static bool is_widened(const struct model_load *load, const struct model_files *files)
{
    uint64_t bytes = 0;
    FOR_EACH (size, load->sizes)
        bytes += *size;
    if (!files->bytes)
        return !load->is_read && bytes > files->archive_bytes / 20 * 21 &&
               bytes / 23 * 10 < files->archive_bytes;
    if (files->wide_bytes < files->bytes + files->bytes / 2 ||
        (!load->is_unfinished && load->files.bytes &&
         load->held_bytes < files->bytes + files->bytes / 8))
        return false;
    if (!load->sizes.count)
        return load->reserved_bytes > files->bytes / 4 * 7 &&
               load->reserved_bytes / 11 * 10 <= files->wide_bytes;
    return share_among(load->sizes, files->wide_sizes) >
           share_among(load->sizes, files->sizes) + 0.1;
}

static bool has_same_code(const struct model_loads *loads, const struct model_load *load)
{
    const struct catalog *catalog = loads->catalog;
    const struct model_load *original = load->original;
    uint32_t line = stack_line(catalog, load->stack),
             other = stack_line(catalog, load->is_unnamed ? original->last_stack : original->stack);
    return (load->class_name && load->class_name == original->class_name) || line == other ||
           (frame_is_constructor(catalog, line) && frame_is_constructor(catalog, other));
}

/* Layers that are moved one by one are alike, but many, and each is small beside the whole. */
static bool may_repeat(const struct model_loads *loads, const struct model_load *load,
                       const struct model_load *earlier)
{
    size_t alike = 0;
    uint64_t bytes = 0;
    FOR_EACH (other, loads->all) {
        alike += other->held_bytes && !other->follows_work && other->stack == load->stack;
        bytes += other->held_bytes;
    }
    return load->follows_work || load->files.bytes || load->is_read ||
           (alike <= 3 && earlier->held_bytes >= bytes / 4);
}

void loads_compare(struct model_loads *loads)
{
    FOR_EACH (load, loads->all) {
        LIST_SORT(load->sizes, smallest_first);
        LIST_SORT(load->files.sizes, smallest_first);
        LIST_SORT(load->files.wide_sizes, smallest_first);

        for (const struct model_load *earlier = loads->all.items; earlier < load; earlier++)
            if (!earlier->original && repeats(load, earlier) && may_repeat(loads, load, earlier))
                load->original = earlier;
        load->is_same_code = load->original && has_same_code(loads, load);
        /* A file that is still open from an earlier load is not recorded again. */
        for (const struct model_load *earlier = loads->all.items; earlier < load; earlier++)
            if (!load->files.bytes && load->follows_work && !earlier->held_bytes &&
                earlier->first_bytes == load->first_bytes &&
                stack_line(loads->catalog, earlier->stack) ==
                    stack_line(loads->catalog, load->stack))
                load->files = earlier->files;
        const struct model_load *with_files = load;
        while (with_files > loads->all.items && !with_files->files.bytes &&
               !with_files->files.archive_bytes)
            with_files--;
        load->is_widened =
            load->original ? load->original->is_widened : is_widened(load, &with_files->files);
    }
}
