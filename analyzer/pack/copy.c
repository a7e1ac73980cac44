/* Encodes the records of a replay as chunks. */
#include "analyzer/pack/copy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/base/text.h"
#include "common/format/header.h"
#include "common/format/traits.h"

enum {
    CHUNK_BYTES = 1 << 20,
    ROOM_BYTES = CHUNK_BYTES + VLMT_MAX_TEXT_BYTES + 3 * RECORD_MAX_HEAD_BYTES,
    MAX_PENDING_BYTES = 16 << 20, /* of all the traces, not yet compressed */
    LEVEL = 5,
};

struct writer {
    ZSTD_CCtx *compressor;
    FILE *out;
    uint8_t *records; /* NULL while there are none */
    size_t size;
    uint64_t position;
    uint64_t time_us, thread; /* of the next record */
    uint64_t written_us, written_thread;
    const struct excerpt *excerpt; /* or NULL */
    struct record host;            /* the last one that was dropped */
    bool is_thinned;
};

struct copier {
    LIST(struct writer) writers; /* by process */
    size_t pending_bytes;
};

static void flush(struct writer *writer)
{
    if (!writer->size)
        return;
    size_t room = ZSTD_compressBound(writer->size);
    void *frame = need(malloc(room));
    size_t size = ZSTD_compress2(writer->compressor, frame, room, writer->records, writer->size);
    if (ZSTD_isError(size))
        die(EXIT_UNREADABLE, "cannot compress: %s", ZSTD_getErrorName(size));
    struct vlmt_chunk chunk = {VLMT_EVENTS_MAGIC, (uint32_t)size, writer->position,
                               (uint32_t)writer->size, 0};
    chunk.checksum = record_checksum(&chunk, offsetof(struct vlmt_chunk, checksum));
    fwrite(&chunk, sizeof chunk, 1, writer->out);
    fwrite(frame, size, 1, writer->out);
    free(frame);
    writer->position += writer->size;
    writer->size = 0;
    free(writer->records);
    writer->records = NULL;
}

static void put(struct writer *writer, const struct record *record)
{
    writer->size += record_encode_head(record, writer->records + writer->size);
    if (record->text)
        memcpy(writer->records + writer->size, record->text, record->text_bytes);
    writer->size += record->text ? record->text_bytes : 0;
}

static void add(const struct record *original, void *argument)
{
    struct writer *writer = argument;
    bool is_first = !writer->size;
    if (is_first)
        writer->records = need(malloc(ROOM_BYTES));
    if (is_first || writer->time_us < writer->written_us)
        put(writer, &(struct record){VLMT_CLOCK, .clock = {writer->time_us}});
    else if (writer->time_us > writer->written_us)
        put(writer, &(struct record){VLMT_TICK, .tick = {writer->time_us - writer->written_us}});
    if (is_first || writer->thread != writer->written_thread)
        put(writer, &(struct record){VLMT_THREAD, .thread = {writer->thread}});
    writer->written_us = writer->time_us;
    writer->written_thread = writer->thread;

    /* A tensor's record is decoded in place, and leaves the other fields as they were. */
    struct record record = *original;
    size_t used = record.type == VLMT_TENSOR ? 4 : record.type == VLMT_TENSOR_FREE ? 1 : 0;
    if (used)
        memset(record.field + used, 0, (RECORD_MAX_FIELDS - used) * sizeof *record.field);
    put(writer, &record);
    if (writer->size >= CHUNK_BYTES)
        flush(writer);
}

static void add_text(struct writer *writer, enum vlmt_record_type type, bool is_gap,
                     const char *text)
{
    add(&(struct record){type, text, strnlen(text, VLMT_MAX_TEXT_BYTES), .note = {is_gap}}, writer);
}

static void copy_step(struct writer *writer, const struct step *step)
{
    const struct excerpt *excerpt = writer->excerpt;
    writer->time_us = step->time_us - step->process->trace->header.start_time_us;
    writer->thread = step->thread;
    if (!excerpt || excerpt->is_kept || record_outlasts_thinning(step->record))
        add(step->record, writer);
    else if (step->record->type == VLMT_HOST)
        writer->host = *step->record;
    if (!excerpt || step->number < excerpt->last_step)
        return;
    if (excerpt->ends_in_state) {
        ledger_save(step->process->ledger, add, writer);
        if (writer->host.type && !writer->host.text)
            add(&writer->host, writer);
        writer->host = (struct record){0};
        writer->is_thinned = true;
    }
    writer->excerpt++;
}

static void see(struct observer *observer, const struct step *step)
{
    struct copier *copier = observer->subject;
    struct writer *writer = &copier->writers.items[step->process->index];
    copier->pending_bytes -= writer->size;
    copy_step(writer, step);
    copier->pending_bytes += writer->size;
    if (copier->pending_bytes < MAX_PENDING_BYTES)
        return;
    FOR_EACH (each, copier->writers)
        flush(each);
    copier->pending_bytes = 0;
}

static void finish(struct writer *writer, struct copy *copy, const struct launch_files *launch,
                   const struct trace *trace)
{
    if (trace->damage)
        add_text(writer, VLMT_NOTE, true,
                 format("the original of %s %s", trace->name, trace->damage));
    if (trace == launch->traces.items) {
        FOR_EACH (note, launch->notes)
            add_text(writer, VLMT_NOTE, false, *note);
        FOR_EACH (trouble, launch->unreadable)
            add_text(writer, VLMT_NOTE, true, *trouble);
    }
    flush(writer);
    if (fclose(writer->out))
        need(NULL);

    const struct vlmt_header *old = &trace->header;
    struct vlmt_header header = {.pid = old->pid,
                                 .start_time_us = old->start_time_us,
                                 .flags = old->flags | VLMT_IS_COPY |
                                          (trace->is_running ? VLMT_WAS_RUNNING : 0) |
                                          (trace->may_be_running ? VLMT_MAY_HAVE_BEEN_RUNNING : 0),
                                 .chunks_end = copy->size,
                                 .journal_start = writer->position,
                                 .journal_end = writer->position,
                                 .alive_us = old->alive_us,
                                 .exit_status = old->exit_status,
                                 .ending = old->ending | (writer->is_thinned ? VLMT_THINNED : 0)};
    snprintf(header.launch, sizeof header.launch, "%s", launch->id);
    header = header_encode(header);
    memcpy(copy->bytes, &header, sizeof header);
}

struct copy *copy_launch(struct launch_files *launch, const excerpt_list *plans)
{
    size_t count = launch->traces.count;
    struct copy *copies = keep_zeroed(count, sizeof *copies);
    struct writer *writers = keep_zeroed(count, sizeof *writers);
    struct copier copier = {.writers = {writers, count}};
    ZSTD_CCtx *compressor = need(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, LEVEL);
    for (size_t i = 0; i < count; i++) {
        writers[i] =
            (struct writer){compressor, need(open_memstream(&copies[i].bytes, &copies[i].size)),
                            .excerpt = plans ? plans[i].items : NULL};
        fwrite(&(struct vlmt_header){0}, sizeof(struct vlmt_header), 1, writers[i].out);
        if (launch->rules_text && *launch->rules_text)
            add_text(&writers[i], VLMT_RULES, false, launch->rules_text);
        copier.pending_bytes += writers[i].size;
    }
    struct replay *replay = replay_new(launch);
    replay_play(replay, OBSERVER(&copier, .see = see, .interests = SEES_ALL));
    replay_free(replay);
    for (size_t i = 0; i < count; i++)
        finish(&writers[i], &copies[i], launch, &launch->traces.items[i]);
    ZSTD_freeCCtx(compressor);
    return copies;
}
