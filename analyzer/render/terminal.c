/* Wraps and colours text for a terminal. */
#include "analyzer/render/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/arena.h"
#include "analyzer/render/palette.h"
#include "common/base/text.h"

enum {
    BAR_WIDTH = 24
};

static bool is_coloured, has_true_colour;

/* A number stays on one line with its unit. */
static size_t word_length(const char *text)
{
    size_t length = strcspn(text, " ");
    bool ends_in_digit = length && text[length - 1] >= '0' && text[length - 1] <= '9';
    if (ends_in_digit && text_matches(" KiB*| MiB*| GiB*| TiB*| ms*| s *", text + length))
        length += 1 + strcspn(text + length + 1, " ");
    return length;
}

static void wrap(FILE *out, const char *lead, int hang, const char *text)
{
    int column = fprintf(out, "%s", lead);
    for (bool is_first = true; *text; is_first = false) {
        int length = (int)word_length(text);
        if (!is_first && column + 1 + length > WIDTH)
            column = fprintf(out, "\n%*s", hang, "") - 1;
        else if (!is_first)
            column += fprintf(out, " ");
        if (column + length > WIDTH && column < WIDTH - 8)
            for (length = WIDTH - column; length > 1 && is_within_character(text[length]);)
                length--;
        fprintf(out, "%.*s", length, text);
        text += length;
        column = *text && *text != ' ' ? WIDTH : column + length;
        text += strspn(text, " ");
    }
}

void paragraph(FILE *out, const char *lead, int hang, const char *text)
{
    wrap(out, lead, hang, text);
    fputc('\n', out);
}

void paragraph_in(enum ink kind, FILE *out, const char *lead, int hang, const char *text)
{
    fputs(kind ? ink(kind) : "", out);
    wrap(out, lead, hang, text);
    fprintf(out, "%s\n", kind ? ink(INK_PLAIN) : "");
}

void terminal_choose_colour(FILE *destination)
{
    const char *refusal = getenv("NO_COLOR"), *kind = getenv("TERM"), *depth = getenv("COLORTERM");
    is_coloured =
        isatty(fileno(destination)) && !(refusal && *refusal) && !(kind && !strcmp(kind, "dumb"));
    has_true_colour = depth && text_matches("truecolor|24bit", depth);
}

const char *ink(enum ink kind)
{
    static const char *const codes[] = {"\033[0m", "\033[1m", "\033[2m", "\033[1;31m"};
    return is_coloured ? codes[kind] : "";
}

/* The nearest of the six levels in xterm's cube: 0, 95, 135, ... 255. */
static unsigned cube_level(unsigned value)
{
    return value < 48 ? 0 : value < 115 ? 1 : (value - 35) / 40;
}

const char *ink_of(enum series series)
{
    unsigned red = palette[series] >> 16, green = palette[series] >> 8 & 255,
             blue = palette[series] & 255;
    if (!is_coloured)
        return "";
    if (has_true_colour)
        return format("\033[38;2;%u;%u;%um", red, green, blue);
    return format("\033[38;5;%um",
                  series >= SERIES_CACHED
                      ? 232 + (green - 8) / 10
                      : 16 + 36 * cube_level(red) + 6 * cube_level(green) + cube_level(blue));
}

void print_bar(FILE *out, const struct breakdown_row *row)
{
    int length = row->percent >= 100 ? BAR_WIDTH : (int)(row->percent * BAR_WIDTH + 50) / 100;
    fprintf(out, "  %-21s %9s %4s", row->title, BYTES(row->bytes), row->share);
    if (length)
        fprintf(out, "  %s%.*s%s", ink_of(row->series), length, "##############################",
                ink(INK_PLAIN));
}
