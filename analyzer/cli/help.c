/* Lays out the help, and fills the commands into manual.man. */
#include "analyzer/cli/help.h"

#include <string.h>

#include "analyzer/render/terminal.h"
#include "common/base/embed.h"
#include "common/base/text.h"

EMBED_TEXT(manual, "analyzer/cli/manual.man");

enum {
    LEAST_HELP_COLUMN = 23
};

static const char *flags_of(const struct command_option *row)
{
    return format("%s--%s", row->letter ? format("-%c, ", row->letter) : "", row->name);
}

static const char *heading_of(const struct command_option *row)
{
    return row->value_name ? format("%s %s", flags_of(row), row->value_name) : flags_of(row);
}

static const char *text_of(const struct command_option *row)
{
    if (!row->variable)
        return row->help;
    return row->value_name ? format("%s [%s]", row->help, row->variable)
                           : format("%s [%s=%s]", row->help, row->variable, row->switch_value);
}

void help_print_overview(const struct command *const *commands, FILE *out)
{
    fputs("vlmtrace tells what filled a GPU's memory, and why.\n\n"
          "usage: vlmtrace COMMAND [--help] ...\n"
          "       vlmtrace --library    prints the path for LD_PRELOAD\n"
          "       vlmtrace --manual     prints the manual page, for `man -l -`\n"
          "       vlmtrace --version\n\n",
          out);
    for (; *commands; commands++)
        fprintf(out, "  %-8s %s\n", (*commands)->name, (*commands)->summary);
    fputs("\nexample: vlmtrace run -- vllm serve Qwen/Qwen2-VL-7B-Instruct\n", out);
}

void help_print_command(const struct command *command, FILE *out)
{
    for (size_t i = 0; i < COUNT(command->usages) && command->usages[i]; i++)
        fprintf(out, "%-6s vlmtrace %s %s\n", i ? "" : "usage:", command->name, command->usages[i]);
    fputc('\n', out);
    paragraph(out, "", 0, command->description);
    fputc('\n', out);

    int column = LEAST_HELP_COLUMN;
    for (const struct command_option *row = command->options; row->name; row++) {
        int needed = (int)strlen(format("  %s  ", heading_of(row)));
        column = row->help && needed > column ? needed : column;
    }
    for (const struct command_option *row = command->options; row->name; row++)
        if (row->help)
            paragraph(out, format("  %-*s", column - 2, heading_of(row)), column, text_of(row));
    fprintf(out, "\nexample: vlmtrace %s %s\n", command->name, command->example);
}

/* As roff, in which a flag or a command can still be searched for and pasted. */
static const char *escaped(const char *text)
{
    const char *result = *text == '.' ? "\\&" : "";
    for (size_t length; text[length = strcspn(text, "-\\'`")]; text += length + 1)
        result = format("%s%.*s%s", result, (int)length, text,
                        text[length] == '-'    ? "\\-"
                        : text[length] == '\\' ? "\\e"
                        : text[length] == '`'  ? "\\(ga"
                                               : "\\(aq");
    return format("%s%s", result, text);
}

static void print_manual_section(const struct command *command, FILE *out)
{
    fprintf(out, ".SS vlmtrace %s\n", command->name);
    for (size_t i = 0; i < COUNT(command->usages) && command->usages[i]; i++)
        fprintf(out, "%svlmtrace %s %s\n", i ? ".br\n" : "", command->name,
                escaped(command->usages[i]));
    fprintf(out, ".PP\n%s\n", escaped(command->description));
    for (const struct command_option *row = command->options; row->name; row++)
        if (row->help)
            fprintf(out, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", escaped(flags_of(row)),
                    row->value_name ? escaped(row->value_name) : "", escaped(text_of(row)));
    fprintf(out, ".PP\nExample: \\fBvlmtrace %s %s\\fR\n", command->name,
            escaped(command->example));
}

void help_print_manual(const struct command *const *commands, FILE *out)
{
    static const char gap[] = "@COMMANDS@\n";
    const char *place = strstr(manual, gap);
    fwrite(manual, 1, (size_t)(place - manual), out);
    for (; *commands; commands++)
        print_manual_section(*commands, out);
    fputs(place + strlen(gap), out);
}
