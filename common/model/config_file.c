/* All of YAML that the engines' --config files need. */
#include "common/model/config_file.h"

#include <string.h>

void config_file_parse(char *text, void (*take)(const char *name, const char *value))
{
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    for (char *line; (line = strsep(&text, "\r\n"));) {
        size_t length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (!length || line[length] != ':')
            continue;
        char *value = line + length + 1;
        value += strspn(value, " \t\"'");
        value[strcspn(value, " \t\"'#")] = line[length] = '\0';
        for (char *at = line; (at = strchr(at, '_'));)
            *at = '-';
        take(line, value);
    }
}
