/* Finds mapped checkpoints, and copies their headers or their sizes into the trace. */
#include "interpose/facts/safetensors_header.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/model/model_files.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/base/own_memory.h"
#include "interpose/base/thread.h"
#include "interpose/facts/model_info.h"
#include "interpose/journal/journal.h"

enum {
    MAX_FILES = 512,
    MAX_TOTAL_BYTES = 64 << 20,
    /* Reading the list of mappings takes milliseconds, so it needs a reason and a budget. */
    NEW_LOAD_GAP_US = 500 * MILLISECOND_US,
    SEARCH_COST_US = 100 * MILLISECOND_US,
    SEARCH_BURST_US = 5 * SECOND_US,
};

struct mapped_files {
    uint64_t ids[MAX_FILES]; /* hashes of paths */
    size_t count;
    char last_link[64]; /* under /proc, for the last of them */
};

static struct {
    pthread_mutex_t lock;
    struct mapped_files known, found;
    uint32_t last_stack;
    uint64_t last_time_us, debt_us, glance_debts_us[GLANCE_COUNT], total_bytes;
} watch;

static bool contains(const struct mapped_files *files, uint64_t id)
{
    for (size_t i = 0; i < files->count; i++)
        if (files->ids[i] == id)
            return true;
    return false;
}

/* Returns the JSON of its tensors, to be freed, or NULL if this is no safetensors file. */
static char *read_header(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    uint64_t size;
    char *header = NULL, *tensors = NULL;
    if (read(fd, &size, sizeof size) == sizeof size && size <= VLMT_MAX_CHECKPOINT_BYTES &&
        watch.total_bytes + size <= MAX_TOTAL_BYTES && (header = malloc(size + 1)) &&
        read(fd, header, size) == (ssize_t)size) {
        watch.total_bytes += size;
        tensors = model_files_tensors(header, size);
    }
    free(header);
    close(fd);
    return tensors;
}

/* torch.save writes a zip archive, of which only the size is taken. */
static void record_archive(const char *path)
{
    struct stat status;
    if (!stat(path, &status))
        JOURNAL(VLMT_MODEL_FILE, model_file, (uint64_t)status.st_size);
}

/* Looks in the mapping that a line of the list describes. Files of all kinds have such names, and
 * to open and close one would drop the program's locks on it. */
static bool maps_an_archive(const char *line)
{
    char *rest, start[4];
    uint64_t address = strtoull(line, &rest, 16);
    rest = strchr(rest, ' '); /* then come four letters of rights, and the offset */
    if (!rest || rest[1] != 'r' || strtoull(rest + strlen(" rwxp"), NULL, 16))
        return false;
    int memory = own_memory_open();
    bool is_archive = pread(memory, start, sizeof start, (off_t)address) == sizeof start &&
                      !memcmp(start, "PK\3\4", sizeof start);
    own_memory_close(memory);
    return is_archive;
}

static void record_header(const char *path)
{
    char *header = read_header(path);
    if (!header)
        return;
    model_info_see_checkpoint(path);
    size_t size = strlen(header);
    for (size_t at = 0; at < size; at += VLMT_MAX_TEXT_BYTES)
        journal_append(&(struct record){
            .type = VLMT_CHECKPOINT,
            .checkpoint = {at, size},
            .text = header + at,
            .text_bytes = size - at < VLMT_MAX_TEXT_BYTES ? size - at : VLMT_MAX_TEXT_BYTES});
    free(header);
}

enum file_kind {
    OTHER_FILE,
    ARCHIVE,
    SAFETENSORS,
};

/* Hugging Face's cache keeps files of either kind in blobs/, with no suffix. */
static enum file_kind kind_of(const char *line, const char *path, int *looks_left)
{
    if (text_matches("*/blobs/*|*.pt|*.pth|*.bin|*.ckpt", path) && (*looks_left)-- > 0 &&
        maps_an_archive(line))
        return ARCHIVE;
    return text_matches("*.safetensors|*/blobs/*", path) ? SAFETENSORS : OTHER_FILE;
}

static void search(void)
{
    FILE *maps = fopen("/proc/self/maps", "re"), *fresh;
    char *line = NULL, *paths = NULL;
    size_t capacity = 0, size = 0;
    if (!maps || !(fresh = open_memstream(&paths, &size))) {
        if (maps)
            fclose(maps);
        return;
    }
    bool is_any_kept = false;
    int looks_left = MAX_FILES;
    watch.found.count = 0;
    while (watch.found.count < MAX_FILES && getline(&line, &capacity, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        enum file_kind kind = path ? kind_of(line, path, &looks_left) : OTHER_FILE;
        uint64_t id = kind ? hash_bytes(path, strlen(path)) : 0;
        if (!kind || contains(&watch.found, id))
            continue;
        watch.found.ids[watch.found.count++] = id;
        snprintf(watch.found.last_link, sizeof watch.found.last_link, "/proc/self/map_files/%.*s",
                 (int)strcspn(line, " "), line);
        if (contains(&watch.known, id))
            is_any_kept = true;
        else
            fprintf(fresh, "%c%s%c", kind, path, 0);
    }
    fclose(maps);
    fclose(fresh);

    if (watch.known.count && !is_any_kept)
        JOURNAL(VLMT_CHECKPOINT, checkpoint, 0, 0);
    for (size_t at = 0; paths && at < size; at += strlen(paths + at) + 1)
        (paths[at] == ARCHIVE ? record_archive : record_header)(paths + at + 1);
    watch.known = watch.found;
    free(paths);
    free(line);
}

/* transformers 4 maps one shard after another, often at the same address. */
static bool has_moved_on(void)
{
    if (!watch.known.count)
        return false;
    char path[1024];
    ssize_t size = readlink(watch.known.last_link, path, sizeof path);
    return size < 0 || !contains(&watch.known, hash_bytes(path, (size_t)size));
}

void safetensors_header_look(uint32_t stack)
{
    pthread_mutex_lock(&watch.lock);
    uint64_t now_us = os_monotonic_us();
    if ((stack != watch.last_stack || now_us > watch.last_time_us + NEW_LOAD_GAP_US ||
         has_moved_on()) &&
        os_rate_allows(&watch.debt_us, now_us, SEARCH_COST_US, SEARCH_BURST_US)) {
        search();
        watch.last_stack = stack;
    }
    watch.last_time_us = now_us;
    pthread_mutex_unlock(&watch.lock);
}

void safetensors_header_glance(enum glance reason)
{
    pthread_mutex_lock(&watch.lock);
    if (os_rate_allows(&watch.glance_debts_us[reason], os_monotonic_us(), SEARCH_COST_US,
                       SEARCH_BURST_US / 4))
        search();
    pthread_mutex_unlock(&watch.lock);
}

AT_FORK_RESET(watch);
