/* Reads traces out of a zip, tar or tar.gz file. Its members go to memory, and never to a disk. */
#pragma once

#include <stdbool.h>

/* Takes a member's name, to be shown only, and a descriptor of its contents, to be closed. */
typedef void archive_sink(void *argument, const char *name, int fd);

/* Gives `sink` each regular member whose name matches `patterns`. Returns false if the file is no
 * archive. Sets *trouble, to follow its name, if it could not be read to its end. */
bool archive_unpack(const char *path, const char *patterns, archive_sink *sink, void *argument,
                    const char **trouble);
