/* Reads the settings from the environment. */
#include "common/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"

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

static bool default_folder(char path[PATH_MAX])
{
    const char *temporary = secure_getenv("TMPDIR");
    return snprintf(path, PATH_MAX, "%s/vlmtrace-%u",
                    temporary && *temporary == '/' ? temporary : "/tmp", geteuid()) < PATH_MAX;
}

bool setting_folder(char path[PATH_MAX])
{
    const char *chosen = setting_text(SETTING_DIR);
    if (!chosen)
        return default_folder(path);
    size_t used = *chosen != '/' && getcwd(path, PATH_MAX) ? strlen(path) : 0;
    size_t length = strlen(chosen);
    while (length > 1 && chosen[length - 1] == '/')
        length--;
    return used + length + 1 < PATH_MAX && snprintf(path + used, PATH_MAX - used, "%s%.*s",
                                                    used > 1 ? "/" : "", (int)length, chosen);
}

const char *setting_make_folder(const char *path)
{
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(partial, 0777); /* if this matters, the last step fails for the same reason */
    }
    if (mkdir(path, 0700) && errno != EEXIST)
        return strerror(errno);

    /* Anybody could have made the default folder first. */
    struct stat status;
    if (default_folder(partial) && !strcmp(partial, path) &&
        (lstat(path, &status) || S_ISLNK(status.st_mode) || status.st_uid != geteuid()))
        return "it is a link, or belongs to another user";
    return NULL;
}
