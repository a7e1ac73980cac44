/* What the libFuzzer targets share. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/pack/pack.h"
#include "analyzer/privacy/scrub.h"
#include "analyzer/render/formats.h"
#include "common/format/header.h"

#define START_US (1ULL << 50)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path in a folder of this process's own. */
static inline const char *scratch_path(const char *name)
{
    static char folder[] = "scratch-XXXXXX";
    static bool is_made;
    if (!is_made)
        need(mkdtemp(folder));
    is_made = true;
    return format("%s/%s", folder, name);
}

static inline const char *write_scratch(const char *name, const void *data, size_t size)
{
    const char *path = scratch_path(name);
    unlink(path); /* ext4 writes a truncated file out at once */
    FILE *file = need(fopen(path, "w"));
    fwrite(data, 1, size, file);
    fclose(file);
    return path;
}

static inline char *read_input(const char *path, size_t *size)
{
    char *data = text_read_file(path, 1 << 20, size);
    if (!data)
        die(EXIT_UNREADABLE, "cannot read %s: %s", path, strerror(errno));
    return data;
}

/* Puts records in a sound file, so that no checksum stands before the ledger and the findings. The
 * first byte's low five bits choose how the process ended. */
static inline const char *write_records(uint32_t pid, uint64_t start_us, const uint8_t *data,
                                        size_t size)
{
    struct vlmt_header *header = keep_zeroed(1, sizeof *header + size);
    struct stream_point end = {size - 1, 0};
    for (size_t i = 1; i < size; i++)
        end.sum = stream_sum(end.sum, data[i]);
    *header = header_encode((struct vlmt_header){.pid = pid,
                                                 .start_time_us = start_us,
                                                 .launch = "fuzz",
                                                 .flags = pid == 1 ? VLMT_IS_ROOT : 0,
                                                 .chunks_end = sizeof *header,
                                                 .journal_offset = sizeof *header,
                                                 .journal_size = size,
                                                 .journal_end = stream_point_word(end),
                                                 .exit_status = *data >> 4 & 1,
                                                 .ending = *data & 15});
    memcpy(header + 1, data + 1, size - 1);
    return write_scratch(format("%u" VLMT_SUFFIX, pid), header, sizeof *header + size);
}

/* By that byte's other bits. */
static inline enum moment_kind moment_of(const uint8_t *data)
{
    return (*data >> 5) % (AT_TIME + 1);
}

static inline char *as_text(const uint8_t *data, size_t size)
{
    return keep(strndup(size ? (const char *)data : "", size));
}

static inline void require_harmless(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < ' ' && *at != '\n') || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
            abort();
}

/* Does all that `report`, `export` and `pack` do with a launch. */
static inline void report_on_launch(struct launch_files *launch, enum moment_kind kind)
{
    const char *at = kind == AT_TIME ? "0.001s" : kind ? moment_names[kind] : NULL;
    struct launch_summary *summary = summary_make(launch, at);
    const struct postmortem *report = NULL;
    for (const struct output_format *const *each = formats; *each; each++) {
        char *text;
        size_t size;
        FILE *out = need(open_memstream(&text, &size));
        report = postmortem_make(summary, &(struct postmortem_request){
                                              at, .extras = (*each)->extras, .step_limit = 100});
        (*each)->render(report, out);
        fclose(out);
        require_harmless(text);
        free(text);
    }
    if (kind == AT_END) {
        struct scrubber *scrubber = scrubber_new(&report->summary, 1, summary->replay->steps % 2);
        struct launch_summary *scrubbed = summary_make(scrub_launch(scrubber, summary), NULL);
        pack_make(postmortem_make(scrubbed, NULL), 3000, "");
        replay_free(scrubbed->replay);
    } else if (kind == AT_PEAK) {
        FILE *nowhere = need(fopen("/dev/null", "w"));
        markdown_format.render(
            postmortem_make(summary, &(struct postmortem_request){at, .hides_names = true}),
            nowhere);
        fclose(nowhere);
    }
    replay_free(summary->replay);
}

static inline void report_on(const char *path, enum moment_kind kind)
{
    struct launch_files launch = {.id = "fuzz"};
    struct trace *trace = LIST_ADD(launch.traces);
    if (trace_open(trace, path))
        return;
    launch.start_us = trace->header.start_time_us;
    report_on_launch(&launch, kind);
}
