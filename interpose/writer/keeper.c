/* Makes the file, feeds it, and gets over what is done to it or to its disk. */
#include "interpose/writer/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/settings/launch.h"
#include "common/settings/settings.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/fault_guard.h"
#include "interpose/base/os.h"
#include "interpose/journal/disk.h"
#include "interpose/journal/journal.h"
#include "interpose/writer/backlog.h"
#include "interpose/writer/thinning.h"

enum {
    RETRY_US = SECOND_US,
    PROOFREAD_US = SECOND_US,
    /* Lets `rm -r` finish with the folder, and limits the work that endless truncation causes. */
    PAUSE_US = 200 * MILLISECOND_US,
    MESSAGE_COST_US = 60 * SECOND_US,
    REPEAT_US = 30 * 60 * SECOND_US, /* for the same complaint */
    /* Of the room on the disk. Thinning needs half as much again, and other ranks their own. */
    DISK_SHARE = 4,
    MIN_CAP_RINGS = 16,
    RING_SHARE = 32, /* of the cap */
};

static struct {
    struct keeper_config config;
    char *path; /* for a new file. Never freed: a signal handler may be using it */
    uint64_t cap_bytes;
    uint64_t next_number; /* of the first chunk that the file lacks */
    bool is_writing, has_written;
    bool is_usable;   /* the file's chunks are sound, and can be added to */
    const char *loss; /* what was done to the file, until that has been said */
    bool has_said;    /* since it last wrote */
    char complaint[128];
    uint64_t complaint_us;
    uint64_t retry_us, proofread_us, message_debt_us;
    struct ring seen; /* for proofread */
    const uint8_t *seen_mapping;
} keeper;
AT_FORK_RESET(keeper);

static void update_cap(void)
{
    uint64_t room_bytes = disk_room_of_folder(keeper.config.folder ? keeper.config.folder : "");
    uint64_t least_bytes =
        MIN_CAP_RINGS * (journal_ring_bytes() ? journal_ring_bytes() : JOURNAL_MIN_RING_BYTES);
    uint64_t bytes = room_bytes / DISK_SHARE + ring_file_chunks_end() / DISK_SHARE;
    bytes = bytes > least_bytes ? bytes : least_bytes;
    bytes = bytes < disk_file_limit() ? bytes : disk_file_limit();
    keeper.cap_bytes = bytes < keeper.config.cap_bytes ? bytes : keeper.config.cap_bytes;
}

static const char *explain(int error)
{
    return error == RING_FILE_IS_FULL ? "VLMTRACE_MAX_FILE is too small for all that is live"
                                      : strerror(error);
}

static bool may_say(void)
{
    return !keeper.has_said && os_rate_allows(&keeper.message_debt_us, os_monotonic_us(),
                                              MESSAGE_COST_US, 3 * MESSAGE_COST_US);
}

static void complain(const char *reason)
{
    const char *path = ring_file_handle()->path, *folder = keeper.config.folder;
    bool is_news = strcmp(reason, keeper.complaint) != 0 ||
                   os_monotonic_us() > keeper.complaint_us + REPEAT_US;
    if (is_news && may_say()) {
        snprintf(keeper.complaint, sizeof keeper.complaint, "%s", reason);
        keeper.complaint_us = os_monotonic_us();
        say("cannot write to %s (%s); the trace waits in memory until it can.%s",
            path     ? path
            : folder ? folder
                     : "the folder",
            reason, keeper.has_written ? "" : " Set VLMTRACE_DIR.");
    }
    keeper.has_said = true;
    keeper.retry_us = os_monotonic_us() + RETRY_US;
}

static void choose_new_path(void)
{
    char date[32], random[9];
    struct tm parts;
    time_t start = (time_t)(keeper.config.header.start_time_us / SECOND_US);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", gmtime_r(&start, &parts));
    launch_random_digits(random, 8);
    if (asprintf(&keeper.path, "%s/%s%s%u-%s" VLMT_SUFFIX, keeper.config.folder, date,
                 launch_tag(keeper.config.header.launch).text, keeper.config.header.pid,
                 random) < 0)
        keeper.path = NULL;
}

/* Returns NULL, or why not. logrotate leaves an empty file under the name of one that it moves. */
static const char *create(struct trace_file *file)
{
    const char *trouble =
        keeper.config.folder ? setting_make_folder(keeper.config.folder) : strerror(ENAMETOOLONG);
    if (trouble || !disk_room_of_folder(keeper.config.folder))
        return trouble ? trouble : strerror(ENOSPC);
    struct stat status;
    if (!keeper.path || (!lstat(keeper.path, &status) &&
                         (!S_ISREG(status.st_mode) || status.st_size || unlink(keeper.path))))
        choose_new_path();
    int error = keeper.path ? trace_file_create(file, keeper.path) : ENOMEM;
    return error ? strerror(error) : NULL;
}

static void stop_writing(void)
{
    if (!keeper.is_writing)
        return;
    keeper.is_writing = false;
    journal_while_locked(ring_file_detach);
    thinning_stop();
    ring_file_mark(VLMT_STOPPED, true);
}

static int add_chunks(void)
{
    struct pieces chunks = backlog_since(keeper.next_number);
    FOR_PIECES (chunk, &chunks) {
        int error = 0;
        /* Moving the ring would hide that the file has just been cut. */
        if (keeper.is_writing && !ring_file_has_room(chunk->bytes) &&
            !(error = ring_file_damage() ? EIO : ring_file_prepare(chunk->bytes)))
            error = journal_while_locked(ring_file_attach);
        if (error || (error = ring_file_add_chunk(chunk->data, chunk->bytes)))
            return error;
        thinning_add_chunk(chunk);
        keeper.next_number = chunk->number + 1;
    }
    return 0;
}

static uint64_t backlog_bytes(uint64_t first_number)
{
    uint64_t bytes = 0;
    struct pieces chunks = backlog_since(first_number);
    FOR_PIECES (chunk, &chunks)
        bytes += chunk->bytes;
    return bytes;
}

static int catch_up(bool is_from_start)
{
    int error =
        ring_file_reopen(is_from_start, backlog_bytes(is_from_start ? 0 : keeper.next_number));
    if (error)
        return error;
    if (is_from_start) {
        keeper.next_number = 0;
        keeper.is_usable = true;
        thinning_forget_chunks();
    }
    if (keeper.has_written || backlog_bytes(0))
        ring_file_mark(VLMT_RESUMED, true);
    return (error = add_chunks()) ? error : journal_while_locked(ring_file_attach);
}

/* A file that cannot grow can still be written anew within its own bytes. */
static bool should_start_over(int error, enum urgency urgency)
{
    bool is_at_cap = error == RING_FILE_IS_FULL || error == EFBIG;
    return urgency == URGENCY_FAILURE ||
           (is_at_cap && backlog_bytes(0) < ring_file_chunks_end() / 4 * 3);
}

static void take(struct trace_file *file)
{
    ring_file_replace(file);
    keeper.is_usable = false;
}

static void resume(enum urgency urgency)
{
    struct trace_file file;
    bool is_new = !ring_file_handle()->path;
    if (is_new && urgency == URGENCY_HEALTHY_EXIT)
        return;
    const char *trouble = is_new ? create(&file) : NULL;
    if (trouble) {
        complain(trouble);
        return;
    }
    if (is_new)
        take(&file);

    int error = catch_up(!keeper.is_usable);
    if (error && keeper.is_usable && should_start_over(error, urgency))
        error = catch_up(true) ? error : 0;
    if (error) {
        if (is_new)
            keeper_abandon();
        complain(explain(error));
        return;
    }
    ring_file_mark(VLMT_STOPPED, false);
    if (keeper.loss && may_say())
        say("the trace was %s, and has been written anew as %s", keeper.loss,
            ring_file_handle()->path);
    keeper.loss = NULL;
    keeper.is_writing = keeper.has_written = true;
    keeper.has_said = false;
    keeper.retry_us = os_monotonic_us() + PAUSE_US;
    update_cap();
}

bool keeper_set_up(const struct keeper_config *config, sem_t *wake)
{
    keeper.config = *config;
    if (config->folder)
        setting_make_folder(config->folder);
    update_cap();
    size_t ring_bytes = JOURNAL_MAX_RING_BYTES;
    while (ring_bytes > JOURNAL_MIN_RING_BYTES && ring_bytes > keeper.cap_bytes / RING_SHARE)
        ring_bytes /= 2;
    if (!journal_open(ring_bytes, wake))
        return false;
    ring_file_set_up(&(struct ring_file_config){config->header, ring_bytes, config->cap_bytes,
                                                config->may_map, wake});
    resume(URGENCY_ROUTINE);
    return true;
}

void keeper_abandon(void)
{
    stop_writing();
    if (ring_file_handle()->path && trace_file_is_in_place(ring_file_handle()))
        unlink(ring_file_handle()->path);
    take(NULL);
}

/* A file that was moved away is written for as long as no other can be made. */
static void look_for_trouble(bool may_create)
{
    struct trace_file file;
    enum whereabouts whereabouts = trace_file_follow(ring_file_handle());
    const char *damage = keeper.is_usable ? ring_file_damage() : NULL;
    if (whereabouts == FILE_IS_DELETED) {
        stop_writing();
        take(NULL);
        keeper.loss = "deleted";
        keeper.retry_us = os_monotonic_us() + PAUSE_US;
    } else if (whereabouts == FILE_IS_MOVED && may_create && !create(&file)) {
        stop_writing();
        take(&file);
        keeper.loss = "moved";
    } else if (damage) {
        stop_writing();
        keeper.is_usable = false;
        keeper.loss = damage;
    } else if (ring_file_error()) {
        stop_writing();
    }
}

static int see_ring(const struct ring *ring)
{
    keeper.seen = *ring;
    keeper.seen_mapping = ring_file_mapping();
    return 0;
}

/* The file's ring may have been written over with all else left sound, as by an earlier copy of the
 * file. Only this thread frees records, so those that it saw stay put without the lock. */
static void proofread(void)
{
    keeper.proofread_us = os_monotonic_us() + PROOFREAD_US;
    if (!journal_while_locked(see_ring) && ring_file_lacks(&keeper.seen, keeper.seen_mapping))
        journal_while_locked(ring_file_mend);
}

void keeper_tend(enum urgency urgency)
{
    fault_guard_check();
    if (ring_file_handle()->path)
        look_for_trouble(urgency != URGENCY_HEALTHY_EXIT);
    if (!keeper.is_writing && (urgency != URGENCY_ROUTINE || os_monotonic_us() >= keeper.retry_us))
        resume(urgency);
    if (keeper.is_writing &&
        (urgency == URGENCY_FAILURE || os_monotonic_us() >= keeper.proofread_us))
        proofread();
}

void keeper_write(struct stream_point start, bool is_last)
{
    update_cap();
    if (!keeper.is_writing)
        return;
    int error = add_chunks();
    if (!error && !(error = ring_file_retire(start)) && is_last)
        journal_while_locked(ring_file_remove_ring);
    if (error && !is_last) /* at the end, the file's ring has all that the chunk would */
        stop_writing();
}

const char *keeper_path(void)
{
    return keeper.is_writing ? ring_file_handle()->path : NULL;
}

uint64_t keeper_cap_bytes(void)
{
    return keeper.cap_bytes;
}
