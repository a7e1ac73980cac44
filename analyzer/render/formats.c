/* Looks formats up. */
#include "analyzer/render/formats.h"

#include <string.h>

#include "common/base/text.h"

#define FORMAT_ADDRESS(name) &name##_format,
const struct output_format *const formats[] = {FORMATS(FORMAT_ADDRESS) NULL};

static const char *names_of(bool is_export, bool must_compare)
{
    const char *names = "";
    for (const struct output_format *const *at = formats; *at; at++)
        if ((*at)->is_export == is_export && (!must_compare || (*at)->render_comparison))
            names = format("%s%s%s", names, *names ? "|" : "", (*at)->name);
    return names;
}

const char *formats_for_reports(void)
{
    return names_of(false, false);
}

const char *formats_for_comparisons(void)
{
    return names_of(false, true);
}

const char *formats_for_exports(void)
{
    return names_of(true, false);
}

const struct output_format *formats_choose(const char *name, const char *path)
{
    const char *file = path ? text_lower(keep(strdup(path)), path, strlen(path)) : "";
    for (const struct output_format *const *at = formats; *at; at++)
        if (name ? !strcmp(name, (*at)->name) : (*at)->files && text_matches((*at)->files, file))
            return *at;
    return &text_format;
}
