/* Writes the chunks that let a reader do without the events of an epoch, or of a stretch. */
#include "interpose/writer/epochs.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/traits.h"
#include "interpose/base/at_fork.h"
#include "interpose/journal/journal.h"
#include "interpose/sampler/sampler.h"
#include "interpose/writer/backlog.h"
#include "interpose/writer/highlights.h"
#include "interpose/writer/landmarks.h"

/* How many bytes of chunks make an epoch. It is small, since the backlog holds a few; but long
 * beside its state, as far as the cap allows. The first is always kept, so a short trace has
 * nothing extra. */
enum {
    EPOCH_BYTES = 1 << 20,
    EPOCH_TO_STATE = 8,
    FIRST_EPOCH_SHARE = 8, /* of the cap */
    EPOCH_SHARE = 32,
};

/* A stretch is quick to replay, but long enough that its state and summary add little: to its
 * chunks, or else to each event; and to the writer's work. */
enum {
    STRETCH_RECORD_BYTES = 4 << 20,
    RECORDS_TO_STATE = 400,
    RECORD_BYTES_AN_ITEM = 256,
};

static struct {
    uint64_t position; /* at which it began; 0 for the first */
    uint64_t events_bytes, extra_bytes;
} stretch;
AT_FORK_RESET(stretch);

static struct {
    uint64_t events_bytes, state_bytes;
    uint32_t state_kept_as;

    /* Records on their way to a chunk. A chunk's definitions always fit. */
    uint8_t *records;
    size_t size;
    uint64_t position;
} epoch;
AT_FORK_RESET(epoch);

bool epochs_set_up(void)
{
    epoch.records = malloc(journal_ring_bytes() + RECORD_MAX_HEAD_BYTES);
    return epoch.records;
}

static void add(const struct record *record)
{
    epoch.size += record_encode_head(record, epoch.records + epoch.size);
    if (record->text_bytes)
        memcpy(epoch.records + epoch.size, record->text, record->text_bytes);
    epoch.size += record->text_bytes;
}

static void flush(uint32_t magic, uint32_t kept_as)
{
    size_t bytes =
        epoch.size ? backlog_add(magic, kept_as, epoch.position, epoch.records, epoch.size) : 0;
    epoch.state_bytes += kept_as == VLMT_STATE_MAGIC ? bytes : 0;
    epoch.events_bytes += kept_as == VLMT_EVENTS_MAGIC ? bytes : 0;
    stretch.extra_bytes += kept_as != VLMT_DEFINITIONS_MAGIC ? bytes : 0;
    epoch.size = 0;
}

void epochs_see(const struct record *record)
{
    if (record_is_definition(record) && landmarks.epoch &&
        epoch.size + record->text_bytes <= journal_ring_bytes())
        add(record);
}

static void add_to_state(const struct record *record, void *unused)
{
    (void)unused;
    if (epoch.size >= journal_ring_bytes() / 2)
        flush(VLMT_STATE_MAGIC, epoch.state_kept_as);
    add(record);
}

static bool is_over(uint64_t cap_bytes)
{
    return epoch.events_bytes >= cap_bytes / (landmarks.epoch ? EPOCH_SHARE : FIRST_EPOCH_SHARE) ||
           (epoch.events_bytes >= EPOCH_BYTES &&
            epoch.events_bytes >= EPOCH_TO_STATE * epoch.state_bytes);
}

static bool is_stretch_over(const struct ledger *ledger)
{
    uint64_t record_bytes = epoch.position - stretch.position;
    return record_bytes >= STRETCH_RECORD_BYTES &&
           record_bytes >= RECORD_BYTES_AN_ITEM * ledger_item_count(ledger) &&
           (stretch.events_bytes >= EPOCH_TO_STATE * stretch.extra_bytes ||
            record_bytes >= RECORDS_TO_STATE * stretch.extra_bytes);
}

static void end_stretch(struct ledger *ledger)
{
    struct summary summary = highlights_end(ledger);
    summary.head.stretch.position = stretch.position;
    summary.head.stretch.chunks_sum = backlog_take_sum();
    stretch.events_bytes = stretch.extra_bytes = 0;
    if (stretch.position) {
        add(&(struct record){VLMT_CLOCK, .clock = {summary.head.stretch.start_us}});
        add(&summary.head);
        if (summary.size)
            memcpy(epoch.records + epoch.size, summary.records, summary.size);
        epoch.size += summary.size;
        flush(VLMT_SUMMARY_MAGIC, VLMT_EVENTS_MAGIC);
    }
    backlog_take_sum();
    stretch.position = epoch.position;
}

bool epochs_after_chunk(struct ledger *ledger, uint64_t position, size_t chunk_bytes,
                        uint64_t cap_bytes)
{
    epoch.events_bytes += chunk_bytes;
    stretch.events_bytes += chunk_bytes;
    epoch.position = position;
    flush(VLMT_DEFINITIONS_MAGIC, VLMT_DEFINITIONS_MAGIC);
    bool is_epoch_over = is_over(cap_bytes);
    if (!is_epoch_over && !is_stretch_over(ledger))
        return false;

    end_stretch(ledger);
    if (is_epoch_over) {
        landmarks.epoch++;
        landmarks.epoch_start_us = ledger->now.time_us;
        epoch.events_bytes = epoch.state_bytes = 0;
    }
    epoch.state_kept_as = is_epoch_over ? VLMT_STATE_MAGIC : VLMT_EVENTS_MAGIC;
    add(&(struct record){VLMT_CLOCK, .clock = {ledger->now.time_us}});
    ledger_save(ledger, add_to_state, NULL);
    flush(VLMT_STATE_MAGIC, epoch.state_kept_as);
    if (is_epoch_over)
        sampler_refresh();
    return is_epoch_over;
}
