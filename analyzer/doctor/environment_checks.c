/* The folder for traces, and the other libraries that are forced into programs. */
#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "analyzer/doctor/doctor.h"
#include "common/base/text.h"
#include "common/settings/settings.h"

/* The tests run the tracer beside each of these. */
static const char tested_preloads[] = "libjemalloc*|libtcmalloc*|torch_memory_saver*";

static const char *why_unwritable(const char *folder)
{
    const char *trouble = setting_make_folder(folder);
    char *path = (char *)format("%s/.doctor-XXXXXX", folder);
    int fd = trouble ? -1 : mkstemp(path);
    if (fd < 0)
        return trouble ? trouble : strerror(errno);
    trouble = write(fd, "", 1) == 1 ? NULL : strerror(errno);
    close(fd);
    unlink(path);
    return trouble;
}

void doctor_check_folder(void)
{
    static const char subject[] = "Trace folder";
    char folder[PATH_MAX];
    struct statfs system = {0};
    uint64_t file_bytes, folder_bytes;
    const char *trouble = setting_folder(folder) ? why_unwritable(folder) : strerror(ENAMETOOLONG);
    if (trouble || statfs(folder, &system)) {
        doctor_say(HEALTH_FAILED, subject, "cannot write to %s (%s). Set VLMTRACE_DIR.", folder,
                   trouble ? trouble : strerror(errno));
        return;
    }
    bool is_file_cap_valid = setting_size(SETTING_MAX_FILE, &file_bytes);
    if (!setting_size(SETTING_MAX_FOLDER, &folder_bytes) || !is_file_cap_valid)
        doctor_say(HEALTH_WARNING, "Settings",
                   "VLMTRACE_MAX_FILE and VLMTRACE_MAX_FOLDER must each be " SETTING_SIZES);
    uint64_t free_bytes = (uint64_t)system.f_bavail * (uint64_t)system.f_bsize;
    bool is_mapped = system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
                     system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC;
    const char *remark =
        free_bytes < folder_bytes
            ? format(", which is less than the cap of %s", BYTES(folder_bytes))
        : !is_mapped
            ? ". On this file system each event takes a system call; a local disk is faster"
        : system.f_type == TMPFS_MAGIC ? ", in the host's memory"
                                       : "";
    doctor_say(free_bytes < folder_bytes || !is_mapped ? HEALTH_WARNING : HEALTH_OK, subject,
               "%s has %s free%s", folder, BYTES(free_bytes), remark);
}

static size_t check_list(const char *origin, const char *list)
{
    size_t count = 0;
    char *rest, *copy = keep(strdup(list ? list : ""));
    for (const char *path; (path = strtok_r(copy, ": \t\n", &rest)); copy = NULL) {
        const char *name = text_base_name(path);
        bool is_missing = strchr(path, '/') && !strchr(path, '$') && access(path, R_OK);
        bool is_tested = text_matches(tested_preloads, name);
        if (text_matches("libvlmtrace*", name) && !is_missing)
            continue;
        count++;
        if (text_matches("libvlmtrace*", name)) {
            doctor_say(HEALTH_FAILED, "Preload", "%s, in %s, cannot be read", path, origin);
            continue;
        }
        doctor_say(is_tested && !is_missing ? HEALTH_OK : HEALTH_WARNING, "Other preloads",
                   "%s, in %s, %s", path, origin,
                   is_missing  ? "cannot be read"
                   : is_tested ? "is known to work beside vlmtrace"
                               : "has not been tried beside vlmtrace; the checks below include it");
    }
    return count;
}

void doctor_check_preloads(void)
{
    size_t size;
    char *file = text_read_file("/etc/ld.so.preload", 1 << 16, &size);
    size_t count = check_list("LD_PRELOAD", getenv("LD_PRELOAD"));
    count += check_list("LD_AUDIT", getenv("LD_AUDIT"));
    count += check_list("/etc/ld.so.preload", file);
    free(file);
    if (!count)
        doctor_say(HEALTH_OK, "Other preloads", "none");
}
