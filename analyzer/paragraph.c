/* Wraps text for a terminal. */
#include "analyzer/paragraph.h"

#include <string.h>

#include "common/text.h"

/* A number stays on one line with its unit. */
static size_t word_length(const char *text)
{
    size_t length = strcspn(text, " ");
    bool ends_in_digit = length && text[length - 1] >= '0' && text[length - 1] <= '9';
    if (ends_in_digit && text_matches(" KiB*| MiB*| GiB*| TiB*| ms*| s *", text + length))
        length += 1 + strcspn(text + length + 1, " ");
    return length;
}

void paragraph(FILE *out, const char *lead, int hang, const char *text)
{
    int column = fprintf(out, "%s", lead);
    for (bool is_first = true; *text; is_first = false) {
        int length = (int)word_length(text);
        if (!is_first && column + 1 + length > WIDTH)
            column = fprintf(out, "\n%*s", hang, "") - 1;
        else if (!is_first)
            column += fprintf(out, " ");
        column += fprintf(out, "%.*s", length, text);
        text += length + strspn(text + length, " ");
    }
    fputc('\n', out);
}
