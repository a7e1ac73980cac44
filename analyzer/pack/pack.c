/* Zips a launch's traces and its report, with less and less history until they fit. */
#include "analyzer/pack/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/pack/copy.h"
#include "analyzer/render/formats.h"

enum {
    MAX_ATTEMPTS = 6
};

static void check(struct archive *zip, la_ssize_t result)
{
    if (result < ARCHIVE_WARN)
        die(EXIT_UNREADABLE, "cannot make the zip file: %s", archive_error_string(zip));
}

static void add_file(struct archive *zip, const struct launch_summary *summary, const char *name,
                     const char *bytes, size_t size)
{
    struct archive_entry *entry = need(archive_entry_new());
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_mtime(entry, (time_t)(summary->end_us / SECOND_US), 0);
    check(zip, archive_write_header(zip, entry));
    check(zip, archive_write_data(zip, bytes, size));
    archive_entry_free(entry);
}

static la_ssize_t write_to_stream(struct archive *zip, void *stream, const void *bytes, size_t size)
{
    (void)zip;
    return fwrite(bytes, 1, size, stream) == size ? (la_ssize_t)size : -1;
}

static struct pack zip_up(const struct launch_summary *summary, const char *markdown,
                          const excerpt_list *plans)
{
    struct launch_files *launch = summary->launch;
    struct pack pack = {.is_thinned = plans};
    FILE *out = need(open_memstream(&pack.bytes, &pack.size));
    struct archive *zip = need(archive_write_new());
    check(zip, archive_write_set_format_zip(zip));
    check(zip, archive_write_set_bytes_in_last_block(zip, 1));
    check(zip, archive_write_open(zip, out, NULL, write_to_stream, NULL));
    add_file(zip, summary, "report.md", markdown, strlen(markdown));

    struct copy *copies = copy_launch(launch, plans);
    for (size_t i = 0; i < launch->traces.count; i++) {
        add_file(zip, summary, launch->traces.items[i].name, copies[i].bytes, copies[i].size);
        free(copies[i].bytes);
    }
    char line[LAUNCH_STATUS_SIZE];
    if (launch->has_status)
        add_file(zip, summary, "launch" LAUNCH_STATUS_SUFFIX, line,
                 (size_t)launch_format_status(line, &launch->status));
    check(zip, archive_write_close(zip));
    archive_write_free(zip);
    if (fclose(out))
        need(NULL);
    return pack;
}

static const char *markdown_of(const struct postmortem *report, const char *footer)
{
    char *text;
    size_t size;
    FILE *out = need(open_memstream(&text, &size));
    markdown_format.render(report, out);
    fprintf(out, "\n%s\n", footer);
    fclose(out);
    return keep(text);
}

struct pack pack_make(const struct postmortem *report, uint64_t limit_bytes, const char *footer)
{
    const struct launch_summary *summary = report->summary;
    const char *markdown = markdown_of(report, footer);
    uint64_t whole_bytes = 0;
    FOR_EACH (trace, summary->launch->traces)
        whole_bytes +=
            smaller(trace->header.chunks_end, trace->file_bytes) + trace->journal_bytes / 16;

    struct pack pack = {0};
    if (whole_bytes < 2 * limit_bytes) {
        pack = zip_up(summary, markdown, NULL);
        whole_bytes = pack.size;
    }
    double record_bytes = (double)whole_bytes / (double)larger(summary->replay->steps, 1);
    double budget_bytes = 0.9 * (double)limit_bytes;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && (!pack.bytes || pack.size > limit_bytes);
         attempt++) {
        free(pack.bytes);
        pack = zip_up(summary, markdown, plan_make(report, record_bytes, (uint64_t)budget_bytes));
        budget_bytes *= (attempt ? 0.5 : 0.85) * (double)limit_bytes / (double)pack.size;
    }
    keep(pack.bytes);
    return pack;
}
