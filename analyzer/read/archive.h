/* Reads traces out of a zip, tar, tar.gz or gzip file, and out of such files within it. Its members
 * go to memory, and never to a disk. */
#pragma once

#include "analyzer/base/list.h"

/* Patterns for names in lower case: a trace or a launch's status; one of those gzipped; an archive
 * that can be read; and one that cannot. */
#define ARCHIVE_MEMBER_NAMES "*.vlmt|*.status"
#define ARCHIVE_GZIPPED_NAMES "*.vlmt.gz|*.status.gz"
#define ARCHIVE_NAMES "*.zip|*.zip.gz|*.tar|*.tar.gz|*.tgz"
#define ARCHIVE_FOREIGN_NAMES "*.xz|*.txz|*.bz2|*.zst|*.7z|*.rar"

/* The number or date that logrotate adds to a trace's or a status's name does not count. */
bool archive_name_matches(const char *patterns, const char *name);

/* Takes a member's name, to be shown only, and a descriptor of its contents, to be closed. */
typedef void archive_sink(void *argument, const char *name, int fd);

struct archive_result {
    bool is_archive;
    bool is_one_file;    /* gzipped */
    text_list losses;    /* a sentence for each part that could not be read */
    const char *foreign; /* the name of a member that is an archive of another kind, or NULL */
    const char *error;   /* NULL, or trouble of this process's own, which no report may hide */
};

/* Gives `sink` each trace and status, or whatever a gzip file holds alone. */
struct archive_result archive_unpack(const char *path, archive_sink *sink, void *argument);
