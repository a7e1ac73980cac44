/* The tensor ledger: what PyTorch carved from the blocks. */
#include "common/ledger/tensors.h"

#include "common/base/text.h"
#include "common/ledger/core.h"

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Whether the tensors in `range` count towards their own phases. A captured block stays with the
 * graphs, since replay uses it whatever has been freed. */
static bool takes_claims(const struct range *range)
{
    return !range->block->is_captured && !memory_is_on_host(range->block->memory);
}

static uint64_t overlap(const struct range *range, const struct tensor *tensor)
{
    uint64_t start = range->start > tensor->address ? range->start : tensor->address;
    uint64_t end = smaller(range->end, tensor->address + tensor->bytes);
    return end > start ? end - start : 0;
}

static inline uint64_t pinned_in(const struct block *block)
{
    return block->claimed_bytes ? block->holding.bytes - block->claimed_bytes : 0;
}

/* `change` wraps for a free. */
static inline void count_claim(struct ledger *ledger, struct range *range, enum phase phase,
                               uint64_t change)
{
    struct block *block = range->block;
    struct ledger_device *device = &ledger->devices[block->holding.device];
    uint64_t others_bytes = device->usage.pinned_bytes - pinned_in(block);
    device->changes++;
    block->claimed_bytes += change;
    range->claimed_bytes[phase] += change;
    device->usage.phase_bytes[phase] += change;
    device->usage.cached_bytes -= change;
    device->usage.pinned_bytes = others_bytes + pinned_in(block);
    if ((int64_t)change < 0)
        device->least_pinned_bytes =
            smaller(device->least_pinned_bytes, device->usage.pinned_bytes);
}

static void claim(struct ledger *ledger, struct range *range, enum phase phase, uint64_t bytes)
{
    struct block *block = range->block;
    struct usage *usage = usage_of(ledger, &block->holding);
    if (!takes_claims(range))
        return;
    if (!block->is_carved) {
        usage->phase_bytes[block->holding.label.phase] -= block->holding.bytes;
        usage->cached_bytes += block->holding.bytes;
        block->is_carved = true;
        core_tell(ledger, block->holding, -1);
        bool is_page = block->holding.bytes == 2 << 20 || block->holding.bytes == 20 << 20;
        ledger->counts.whole_segments += block->memory == VLMT_PLAIN;
        ledger->counts.paged_segments += block->memory == VLMT_VMM && is_page;
    }
    bytes = smaller(bytes, block->holding.bytes - block->claimed_bytes); /* if mapped twice */
    count_claim(ledger, range, phase, bytes);
}

static void unclaim(struct ledger *ledger, struct range *range, enum phase phase, uint64_t bytes)
{
    count_claim(ledger, range, phase, -smaller(bytes, range->claimed_bytes[phase]));
}

/* Returns the lowest range that overlaps `tensor` at or above `from`, or NULL. */
static struct range *next_range(const struct ledger *ledger, const struct tensor *tensor,
                                uint64_t from)
{
    struct range *range = ranges_find(ledger, from, tensor->address + tensor->bytes);
    for (struct range *lower; range && (lower = ranges_find(ledger, from, range->start));)
        range = lower;
    return range;
}

/* With expandable segments one tensor spans many ranges. */
#define FOR_RANGES(range, ledger, tensor)                                            \
    for (struct range *range = next_range(ledger, tensor, (tensor)->address); range; \
         range = next_range(ledger, tensor, range->end))

/* A tensor counts only as far as it lies in segments, unless it lies in none. */
static struct holding counted_part(const struct ledger *ledger, const struct tensor *tensor)
{
    struct holding holding = holding_of(tensor);
    if (tensor->is_orphan)
        return holding;
    holding.bytes = 0;
    FOR_RANGES (range, ledger, tensor) {
        const struct block *block = range->block;
        uint64_t bytes = takes_claims(range) ? overlap(range, tensor) : 0;
        holding.bytes += bytes;
        if (bytes && block->claimed_bytes)
            holding.stranded_bytes +=
                (uint64_t)((double)(block->holding.bytes - block->claimed_bytes) * (double)bytes /
                           (double)block->claimed_bytes);
    }
    return holding;
}

static void tell(const struct ledger *ledger, const struct tensor *tensor, int sign)
{
    if (ledger->watches)
        core_tell(ledger, counted_part(ledger, tensor), sign);
}

/* The same for a tensor that is known to count whole, out of the way of the usual case. */
__attribute__((noinline)) static void tell_whole(const struct ledger *ledger,
                                                 const struct tensor *tensor, int sign)
{
    core_tell(ledger, holding_of(tensor), sign);
}

static void count_orphan(struct ledger *ledger, const struct tensor *tensor, int64_t sign)
{
    struct usage *usage = &ledger->devices[tensor->device].usage;
    ledger->devices[tensor->device].changes++;
    usage->phase_bytes[tensor->label.phase] += (uint64_t)sign * tensor->bytes;
    usage->held_bytes += (uint64_t)sign * tensor->bytes;
}

/* Most tensors lie within one range. */
static struct range *only_range(struct ledger *ledger, const struct tensor *tensor)
{
    struct range *range = ranges_at(ledger, tensor->address);
    return range && tensor->bytes && tensor->address + tensor->bytes <= range->end ? range : NULL;
}

/* Returns how many of its bytes have memory behind them. */
static uint64_t claim_all(struct ledger *ledger, const struct tensor *tensor)
{
    struct range *only = only_range(ledger, tensor);
    if (only) {
        claim(ledger, only, tensor->label.phase, tensor->bytes);
        return tensor->bytes;
    }
    uint64_t bytes = 0;
    FOR_RANGES (range, ledger, tensor) {
        claim(ledger, range, tensor->label.phase, overlap(range, tensor));
        bytes += overlap(range, tensor);
    }
    return bytes;
}

static void unclaim_all(struct ledger *ledger, const struct tensor *tensor)
{
    struct range *only = only_range(ledger, tensor);
    if (only)
        unclaim(ledger, only, tensor->label.phase, tensor->bytes);
    else
        FOR_RANGES (range, ledger, tensor)
            unclaim(ledger, range, tensor->label.phase, overlap(range, tensor));
}

static void release(struct ledger *ledger, const struct tensor *tensor)
{
    tell(ledger, tensor, -1);
    if (tensor->is_orphan)
        count_orphan(ledger, tensor, -1);
    else
        unclaim_all(ledger, tensor);
    ledger->counts.tensor_live_bytes -= tensor->bytes;
    ledger->devices[tensor->device].usage.tensor_bytes -= tensor->bytes;
}

static struct tensor *add(struct ledger *ledger, const struct tensor *model)
{
    struct tensor *tensor = table_claim(&ledger->tensors, model->address);
    if (!tensor) {
        core_note_no_memory(ledger);
        return NULL;
    }
    if (tensor->is_used)
        release(ledger, tensor);
    *tensor = *model;
    count_up(&ledger->counts.tensor_live_bytes, &ledger->counts.tensor_peak_bytes, tensor->bytes);
    ledger->devices[tensor->device].usage.tensor_bytes += tensor->bytes;
    return tensor;
}

void tensors_allocate(struct ledger *ledger, const struct record *record, uint64_t thread)
{
    struct holding holding = {record->tensor.bytes,
                              (uint32_t)record->tensor.stack,
                              (uint32_t)record->tensor.device,
                              core_label(ledger, record->tensor.stack, thread),
                              ledger->now,
                              0};
    if (phase_is_weights(holding.label.phase) && ledger->match_weights)
        holding.label.phase =
            ledger->match_weights(ledger->weight_matcher, holding.label.phase, holding.bytes);
    ledger->last_label = holding.label;
    struct tensor model = tensor_of(record->tensor.address, &holding),
                  *tensor = add(ledger, &model);
    if (!tensor)
        return;
    ledger->counts.tensors++;
    if (tensor->label.phase == PHASE_WEIGHTS)
        ledger->conversions
            .addresses[ledger->conversions.count++ % COUNT(ledger->conversions.addresses)] =
            tensor->address;
    tensor->is_orphan = !claim_all(ledger, tensor);
    ledger->orphan_tensors += tensor->is_orphan && tensor->bytes;
    if (tensor->is_orphan)
        count_orphan(ledger, tensor, 1);
    tell(ledger, tensor, 1);
}

void tensors_restore(struct ledger *ledger, struct tensor model)
{
    const struct tensor *tensor = add(ledger, &model);
    if (!tensor)
        return;
    if (tensor->is_orphan)
        count_orphan(ledger, tensor, 1);
    else
        ledger->unbacked_bytes += tensor->bytes - claim_all(ledger, tensor);
    tell(ledger, tensor, 1);
}

/* An engine that quantises or repacks a layer has no frame that tells whose it is. But it frees the
 * original just after it has made the replacement, which is no larger than twice that. */
static void bequeath(struct ledger *ledger, const struct tensor *original)
{
    struct tensor *heirs[COUNT(ledger->conversions.addresses)];
    size_t made = ledger->conversions.count, count = 0;
    uint64_t bytes = 0;
    ledger->conversions.count = 0;
    for (size_t i = 0; made <= COUNT(heirs) && i < made; i++) {
        struct tensor *tensor = table_find(&ledger->tensors, ledger->conversions.addresses[i]);
        if (tensor && tensor->label.phase == PHASE_WEIGHTS && !tensor->is_orphan) {
            heirs[count++] = tensor;
            bytes += tensor->bytes;
        }
    }
    for (size_t i = 0; bytes / 2 <= original->bytes && i < count; i++) {
        tell(ledger, heirs[i], -1);
        unclaim_all(ledger, heirs[i]);
        heirs[i]->label.phase = original->label.phase;
        claim_all(ledger, heirs[i]);
        tell(ledger, heirs[i], 1);
    }
}

void tensors_free(struct ledger *ledger, uint64_t address)
{
    struct tensor *tensor = table_find(&ledger->tensors, address);
    if (tensor) {
        if (phase_is_weights(tensor->label.phase) && tensor->label.phase != PHASE_WEIGHTS)
            bequeath(ledger, tensor);
        release(ledger, tensor);
        table_remove(&ledger->tensors, tensor);
    }
}

static inline struct range *usual_range(struct ledger *ledger, uint64_t address, uint64_t bytes,
                                        uint64_t device, enum phase phase)
{
    struct range *range = *ranges_hint(ledger, address);
    return range && address >= range->start && address < range->end &&
                   bytes - 1 < range->end - address && range->block->is_carved &&
                   takes_claims(range) && range->block->holding.device == device &&
                   !phase_is_weights(phase)
               ? range
               : NULL;
}

/* `change` wraps for a free. */
static inline void count_usual(struct ledger *ledger, struct range *range, enum phase phase,
                               uint64_t change)
{
    count_claim(ledger, range, phase, change);
    usage_of(ledger, &range->block->holding)->tensor_bytes += change;
    count_up(&ledger->counts.tensor_live_bytes, &ledger->counts.tensor_peak_bytes, change);
}

bool tensors_try(struct ledger *ledger, const struct record *record)
{
    uint64_t address = record->tensor.address;
    if (!table_has_room(&ledger->tensors))
        return false;
    struct tensor *tensor = table_probe(&ledger->tensors, address);
    if (record->type == VLMT_TENSOR_FREE) {
        struct range *range =
            tensor->is_used && !tensor->is_orphan
                ? usual_range(ledger, address, tensor->bytes, tensor->device, tensor->label.phase)
                : NULL;
        if (!range || range->claimed_bytes[tensor->label.phase] < tensor->bytes)
            return false;
        count_usual(ledger, range, tensor->label.phase, -tensor->bytes);
        if (ledger->watches)
            tell_whole(ledger, tensor, -1);
        table_remove(&ledger->tensors, tensor);
        ledger->is_freeing = true;
        return true;
    }
    uint64_t bytes = record->tensor.bytes;
    struct label label = catalog_label(&ledger->catalog, record->tensor.stack);
    struct range *range = usual_range(ledger, address, bytes, record->tensor.device, label.phase);
    if (!range || tensor->is_used || ledger->captures ||
        bytes > range->block->holding.bytes - range->block->claimed_bytes)
        return false;
    ledger->now.wave += ledger->is_freeing;
    ledger->is_freeing = false;
    ledger->last_label = label;
    *tensor = (struct tensor){address,
                              bytes,
                              ledger->now.step,
                              ledger->now.time_us,
                              (uint32_t)record->tensor.stack,
                              ledger->now.wave,
                              label,
                              (uint8_t)record->tensor.device,
                              .is_used = true};
    ledger->tensors.count++;
    ledger->counts.tensors++;
    count_usual(ledger, range, label.phase, bytes);
    if (ledger->watches)
        tell_whole(ledger, tensor, 1);
    return true;
}

/* An engine that sleeps unmaps the memory under its live tensors... */
void tensors_lose_range(struct ledger *ledger, struct range *range)
{
    for (int phase = 0; range->block->claimed_bytes && phase < PHASE_COUNT; phase++) {
        ledger->unbacked_bytes += range->claimed_bytes[phase];
        unclaim(ledger, range, phase, range->claimed_bytes[phase]);
    }
}

/* ...and on waking maps new memory there, from a stack that says nothing about them. */
void tensors_regain_range(struct ledger *ledger, struct range *range)
{
    if (!ledger->unbacked_bytes)
        return;
    FOR_TENSORS (tensor, ledger->tensors) {
        uint64_t bytes = tensor->is_orphan ? 0 : overlap(range, tensor);
        if (bytes)
            claim(ledger, range, tensor->label.phase, bytes);
        ledger->unbacked_bytes -= smaller(bytes, ledger->unbacked_bytes);
    }
}

void tensors_visit(const struct ledger *ledger, void (*visit)(const struct holding *, void *),
                   void *argument)
{
    FOR_TENSORS (tensor, ledger->tensors) {
        struct holding holding = counted_part(ledger, tensor);
        if (holding.bytes)
            visit(&holding, argument);
    }
}
