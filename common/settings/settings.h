/* Every setting: a VLMTRACE_* variable, and the flag of `vlmtrace run` that sets it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* X(enumerator, variable, flag, its value's name or NULL, a switch's default, help)
 * A switch's flag sets it to the opposite of its default. */
#define SETTINGS(X)                                                                            \
    X(SETTING_DIR, "VLMTRACE_DIR", "output", "DIR", false,                                     \
      "the folder for traces (default: vlmtrace-UID in the temporary folder)")                 \
    X(SETTING_RULES, "VLMTRACE_RULES", "rules", "FILE", false,                                 \
      "more phase rules, which are also stored in the trace")                                  \
    X(SETTING_LAUNCH, "VLMTRACE_LAUNCH", "launch", "ID", false,                                \
      "commands with the same id, on any host, make one report")                               \
    X(SETTING_MAX_FILE, "VLMTRACE_MAX_FILE", "max-file", "SIZE", false,                        \
      "the cap on each process's trace (default: 256M)")                                       \
    X(SETTING_MAX_FOLDER, "VLMTRACE_MAX_FOLDER", "max-folder", "SIZE", false,                  \
      "beyond this, the folder's oldest finished traces go (default: 2G)")                     \
    X(SETTING_MODE, "VLMTRACE_MODE", "mode", "MODE", false,                                    \
      "the traces' permissions, in octal (default: 600)")                                      \
    X(SETTING_TERMINATION_LOG, "VLMTRACE_TERMINATION_LOG", "termination-log", "FILE", false,   \
      "where `vlmtrace run` writes the verdict if the command ends badly")                     \
    X(SETTING_QUIET, "VLMTRACE_QUIET", "quiet", NULL, false,                                   \
      "say nothing but the tracer's own trouble until the command ends")                       \
    X(SETTING_PYTHON, "VLMTRACE_PYTHON", "no-python", NULL, true, "do not read Python frames") \
    X(SETTING_NVML, "VLMTRACE_NVML", "no-nvml", NULL, true,                                    \
      "do not ask NVML about other processes")                                                 \
    X(SETTING_MMAP, "VLMTRACE_MMAP", "no-mmap", NULL, true,                                    \
      "write each event with a system call, not into a mapping")

#define SETTING_ENUMERATOR(enumerator, ...) enumerator,
enum setting {
    SETTINGS(SETTING_ENUMERATOR) SETTING_COUNT
};

extern const struct setting_row {
    const char *variable, *flag, *value_name;
    bool is_on_by_default;
    const char *help;
} settings[SETTING_COUNT];

/* Returns the value, or NULL if it is unset or empty. */
const char *setting_text(enum setting setting);

/* Reads a switch into *is_on. Returns false, having given the default, if it is not on or off. */
bool setting_switch(enum setting setting, bool *is_on);

/* Reads one of the two caps. Returns false, having given the default, unless it is SETTING_SIZES.
 */
bool setting_size(enum setting setting, uint64_t *bytes);
bool setting_parse_size(const char *text, uint64_t *bytes); /* of any amount */
#define SETTING_SIZES "a size of 4M or more, such as 500M or 2G"

/* The permissions of new files, as they were set at the first call; or 0 if that is not
 * SETTING_MODES. Later calls are safe in a signal handler. */
unsigned setting_mode(void);
#define SETTING_MODES "octal permissions from 600 to 666, such as 644"

/* Gives a new file those, whatever the umask. */
void setting_apply_mode(int fd);

/* Gives the folder for traces as an absolute path. Returns false if that is too long. */
bool setting_folder(char path[PATH_MAX]);

/* Sets the variable for this process and its children. Returns false without memory. */
bool setting_set(enum setting setting, const char *value);

/* Makes relative paths absolute in the environment, for children that start elsewhere. */
void setting_fix_paths(void);

/* Makes the folder and its parents. Returns NULL, or why it cannot be used. */
const char *setting_make_folder(const char *path);
