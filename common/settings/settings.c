/* Reads the settings from the environment. */
#include "common/settings/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"

#define ROW(enumerator, ...) {__VA_ARGS__},
const struct setting_row settings[] = {SETTINGS(ROW)};

const char *setting_text(enum setting setting)
{
    const char *value = secure_getenv(settings[setting].variable);
    return value && *value ? value : NULL;
}

bool setting_switch(enum setting setting, bool *is_on)
{
    const char *value = setting_text(setting);
    bool on = value && text_matches("1|on|ON|true|True|TRUE|yes|YES", value);
    bool off = value && text_matches("0|off|OFF|false|False|FALSE|no|NO", value);
    *is_on = on || (!off && settings[setting].is_on_by_default);
    return !value || on || off;
}

bool setting_parse_size(const char *value, uint64_t *bytes)
{
    static const char units[] = "KMGT";
    double number = 0, place = 1; /* strtod would follow the program's locale */
    for (; *value >= '0' && *value <= '9'; value++)
        number = 10 * number + (*value - '0');
    if (*value == '.')
        for (value++; *value >= '0' && *value <= '9'; value++)
            number += (*value - '0') * (place /= 10);
    value += *value == ' ';
    const char *unit = *value ? strchr(units, *value & ~0x20) : NULL;
    if (unit && *unit) {
        number *= (double)(1ULL << 10 * (unit - units + 1));
        value += 1 + (value[1] == 'i');
    }
    if (value[*value == 'B' || *value == 'b'] || number < 1 || number > 1e15)
        return false;
    *bytes = (uint64_t)number;
    return true;
}

bool setting_size(enum setting setting, uint64_t *bytes)
{
    const char *value = setting_text(setting);
    bool is_valid = value && setting_parse_size(value, bytes) && *bytes >= 4 << 20;
    if (!is_valid)
        *bytes = setting == SETTING_MAX_FILE ? 256ULL << 20 : 2ULL << 30;
    return is_valid || !value;
}

unsigned setting_mode(void)
{
    static _Atomic int known = -1;
    if (known < 0) {
        const char *value = setting_text(SETTING_MODE);
        char *rest = "";
        unsigned long mode = value ? strtoul(value, &rest, 8) : 0600;
        known = !*rest && (mode & ~066UL) == 0600 ? (int)mode : 0;
    }
    return (unsigned)known;
}

void setting_apply_mode(int fd)
{
    if (setting_mode() & 066)
        fchmod(fd, setting_mode());
}

static bool default_folder(char path[PATH_MAX])
{
    const char *temporary = secure_getenv("TMPDIR");
    return snprintf(path, PATH_MAX, "%s/vlmtrace-%u",
                    temporary && *temporary == '/' ? temporary : "/tmp", geteuid()) < PATH_MAX;
}

static bool make_absolute(const char *chosen, char path[PATH_MAX])
{
    size_t used = *chosen != '/' && getcwd(path, PATH_MAX) ? strlen(path) : 0;
    size_t length = strlen(chosen);
    while (length > 1 && chosen[length - 1] == '/')
        length--;
    return used + length + 1 < PATH_MAX && snprintf(path + used, PATH_MAX - used, "%s%.*s",
                                                    used > 1 ? "/" : "", (int)length, chosen);
}

bool setting_folder(char path[PATH_MAX])
{
    const char *chosen = setting_text(SETTING_DIR);
    return chosen ? make_absolute(chosen, path) : default_folder(path);
}

/* An entry is changed where it lies, since bash has its own setenv, and takes its variables from
 * the array that main is given. */
bool setting_set(enum setting setting, const char *value)
{
    static char *entries[SETTING_COUNT]; /* so that the program's leak checker sees no leak */
    const char *old = setting_text(setting), *name = settings[setting].variable;
    for (char **slot = environ; old && *slot; slot++) {
        if (*slot + strlen(name) + 1 != old)
            continue;
        if (asprintf(&entries[setting], "%s=%s", name, value) < 0)
            return false;
        *slot = entries[setting];
        return true;
    }
    return !setenv(name, value, 1);
}

void setting_fix_paths(void)
{
    static const enum setting paths[] = {SETTING_DIR, SETTING_RULES};
    for (size_t i = 0; i < COUNT(paths); i++) {
        const char *chosen = setting_text(paths[i]);
        char path[PATH_MAX];
        if (chosen && *chosen != '/' && make_absolute(chosen, path))
            setting_set(paths[i], path);
    }
}

const char *setting_make_folder(const char *path)
{
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(partial, 0777); /* if this matters, the last step fails for the same reason */
    }
    bool is_new = !mkdir(path, 0700);
    if (!is_new && errno != EEXIST)
        return strerror(errno);
    unsigned readers = setting_mode() & 044;
    if (is_new && readers)
        chmod(path, 0700 | readers | readers >> 2);

    /* Anybody could have made the default folder first. */
    struct stat status;
    if (default_folder(partial) && !strcmp(partial, path) &&
        (lstat(path, &status) || S_ISLNK(status.st_mode) || status.st_uid != geteuid()))
        return "it is a link, or belongs to another user";
    return NULL;
}
