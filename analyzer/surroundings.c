/* Takes in the sampler's records. */
#include "analyzer/surroundings.h"

static uint64_t bounded(uint64_t bytes)
{
    return bytes < RECORD_MAX_BYTES ? bytes : 0;
}

void surroundings_see(struct surroundings *surroundings, const struct catalog *catalog,
                      const struct record *r, uint64_t time_us)
{
    if (r->type == VLMT_HOST) {
        surroundings->earlier_host = surroundings->host;
        surroundings->host = (struct host_memory){time_us,
                                                  bounded(r->host.total_bytes),
                                                  bounded(r->host.available_bytes),
                                                  bounded(r->host.resident_bytes),
                                                  bounded(r->host.limit_bytes),
                                                  bounded(r->host.group_bytes)};
    } else if (r->type == VLMT_VISIBLE && r->visible.device < VLMT_MAX_DEVICES) {
        surroundings->visible[r->visible.device] =
            (struct visible_gpu){.uuid = format("%s", catalog_string(catalog, r->visible.uuid)),
                                 .name = format("%s", catalog_string(catalog, r->visible.name)),
                                 .total_bytes = bounded(r->visible.total_bytes),
                                 .free_bytes = bounded(r->visible.free_plus_one - 1),
                                 .is_free_known = r->visible.free_plus_one != 0};
    } else if (r->type == VLMT_NEIGHBOUR) {
        *LIST_ADD(surroundings->gathered) =
            (struct neighbour){keep_clean(r->text, r->text_bytes), (uint32_t)r->neighbour.pid,
                               bounded(r->neighbour.bytes)};
    } else if (r->type == VLMT_NEIGHBOURS) {
        surroundings->neighbours = surroundings->gathered;
        surroundings->gathered = (neighbour_list){0};
    }
}
