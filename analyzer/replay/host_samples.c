/* Takes in the sampler's records. */
#include "analyzer/replay/host_samples.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/text.h"

static uint64_t bounded(uint64_t bytes)
{
    return bytes < RECORD_MAX_BYTES ? bytes : 0;
}

static void add_neighbour(struct neighbour_set *set, const struct record *r)
{
    if (set->count == COUNT(set->items))
        return;
    struct neighbour *neighbour = &set->items[set->count++];
    *neighbour =
        (struct neighbour){.pid = (uint32_t)r->neighbour.pid, .bytes = bounded(r->neighbour.bytes)};
    char *name = need(text_clean(r->text, smaller(r->text_bytes, sizeof neighbour->name - 1)));
    snprintf(neighbour->name, sizeof neighbour->name, "%s", name);
    free(name);
}

uint64_t host_shared_bytes(const struct ledger *ledger)
{
    uint64_t bytes = 0;
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++) {
        const struct ledger_device *device = &ledger->devices[ordinal];
        if (device->is_integrated)
            bytes += less_by(device->usage.held_bytes, device->usage.managed_bytes);
    }
    return bytes;
}

void host_samples_see(struct host_samples *samples, const struct ledger *ledger,
                      const struct record *r, uint64_t time_us)
{
    const struct catalog *catalog = &ledger->catalog;
    if (r->type == VLMT_HOST) {
        samples->earlier_host = samples->host;
        samples->host = (struct host_memory){time_us,
                                             bounded(r->host.total_bytes),
                                             bounded(r->host.available_bytes),
                                             bounded(r->host.resident_bytes),
                                             bounded(r->host.limit_bytes),
                                             bounded(r->host.group_bytes),
                                             host_shared_bytes(ledger)};
    } else if (r->type == VLMT_VISIBLE && r->visible.device < VLMT_MAX_DEVICES) {
        struct visible_gpu *gpu = &samples->visible[r->visible.device];
        *gpu = (struct visible_gpu){
            .uuid = gpu->uuid ? gpu->uuid : format("%s", catalog_string(catalog, r->visible.uuid)),
            .name = gpu->name ? gpu->name : format("%s", catalog_string(catalog, r->visible.name)),
            .total_bytes = bounded(r->visible.total_bytes),
            .free_bytes = bounded(r->visible.free_plus_one - 1),
            .is_free_known = r->visible.free_plus_one != 0};
    } else if (r->type == VLMT_NEIGHBOUR) {
        add_neighbour(&samples->gathered, r);
    } else if (r->type == VLMT_NEIGHBOURS) {
        samples->neighbours = samples->gathered;
        samples->gathered.count = 0;
    }
}
