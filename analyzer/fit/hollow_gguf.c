/* If a copy cannot be made, the engine says what is wrong with the file. */
#include "analyzer/fit/hollow_gguf.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/model/gguf.h"

static bool copy_hollow(const char *path, const char *copy)
{
    struct gguf_extent extent;
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || !gguf_measure(path, &extent) ||
        (uint64_t)status.st_size >= extent.least_bytes)
        return false;
    int from = open(path, O_RDONLY | O_CLOEXEC);
    int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_made = sendfile(to, from, NULL, extent.header_bytes) == (ssize_t)extent.header_bytes &&
                   !ftruncate(to, (off_t)extent.enough_bytes);
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
    return is_made;
}

void hollow_gguf_replace(text_list command, const char *folder)
{
    FOR_EACH (word, command) {
        if (!text_matches("*.gguf", *word))
            continue;
        const char *copy = format("%s/%td-%s", folder, word - command.items, text_base_name(*word));
        if (copy_hollow(*word, copy))
            *word = copy;
    }
}
