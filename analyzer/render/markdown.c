/* The report as Markdown, to paste into an issue. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/render/chart.h"
#include "analyzer/render/facts.h"
#include "analyzer/render/output_format.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/stack.h"
#include "analyzer/report/breakdown.h"

enum {
    MAX_TEXT_BYTES = 1000,
    MAX_GPUS = 8, /* GitHub takes 65,536 characters */
};

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c);
}

/* Leaves nothing that could be markup, a link, a mention or a reference to an issue. It must not
 * start a line. */
static const char *plain(const char *raw)
{
    const char *text = clip(raw, MAX_TEXT_BYTES);
    char *result = keep_zeroed(strlen(text) + 1, 9), *out = result;
    for (const char *at = text; *at; at++) {
        char before = (char)(at > text ? at[-1] : ' ');
        if (strchr("\\`*[]<>&|~$#", *at) ||
            (*at == '_' && !(is_word_part(before) && is_word_part(at[1]))) ||
            (*at == ':' && at[1] == '/') || (*at == '.' && tolower((unsigned char)before) == 'w'))
            *out++ = '\\';
        *out++ = *at;
        if (*at == '@' || *at == '#')
            out = stpcpy(out, "&#8288;"); /* a word joiner, which has no width */
    }
    return result;
}

/* For the start of a line or of an item, where a dash or a number would begin a list. */
static const char *plain_block(const char *raw)
{
    const char *text = plain(raw + strspn(raw, " "));
    int digits = (int)strspn(text, "0123456789");
    bool is_marker = digits ? text_matches(". *|) *|.|)", text + digits)
                            : *text && strchr("-+=", *text) && !text_matches("--*", text);
    return is_marker || text_matches("---*|-- *", text)
               ? format("%.*s\\%s", digits, text, text + digits)
               : text;
}

struct block {
    FILE *file;
    char *text;
    size_t size;
};

static FILE *block_begin(struct block *block)
{
    return block->file = need(open_memstream(&block->text, &block->size));
}

/* The fence is longer than any row of backticks within. */
static void block_end(struct block *block, FILE *out)
{
    fclose(block->file);
    size_t length = 3;
    for (const char *at = block->text; (at = strchr(at, '`')); at += strspn(at, "`"))
        length = larger(length, strspn(at, "`") + 1);
    char *fence = memset(keep_zeroed(length + 1, 1), '`', length);
    fprintf(out, "\n%stext\n%s%s\n", fence, block->text, fence);
    free(block->text);
}

static void print_findings(FILE *out, const struct postmortem *report)
{
    FOR_EACH (finding, report->findings) {
        fprintf(out, "\n**%s:** %s (`%s`)\n%s", phrase_finding_kind(report, finding),
                plain(finding->summary), finding->id, finding->evidence.count ? "\n" : "");
        FOR_EACH (evidence, finding->evidence)
            fprintf(out, "- %s\n", plain_block(*evidence));
    }
}

static void print_fixes(FILE *out, const struct postmortem *report)
{
    int number = 0;
    FOR_EACH (finding, report->findings) {
        FOR_EACH (fix, finding->fixes) {
            fputs(number++ ? "" : "\n### Try\n\n", out);
            fprintf(out, "%d. %s\n", number, plain_block(fix->text));
        }
    }
    FOR_EACH (finding, report->findings)
        FOR_EACH (futile, finding->futile)
            fprintf(out, "\n**Will not help:** %s\n", plain(*futile));
}

static void print_gpu(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu)
{
    fprintf(out, "\n### %s %s\n\n| Memory | Size | Share |\n|---|--:|--:|\n",
            plain(phrase_gpu(report, gpu)), phrase_moment(report, gpu));
    breakdown rows = breakdown_of(report, gpu);
    FOR_EACH (row, rows)
        fprintf(out, "| %s%s | %s | %s |\n", row->title,
                row->has_failed ? " **(failed here)**" : "", BYTES(row->bytes), plain(row->share));
}

static void print_setup(FILE *out, const struct postmortem *report)
{
    struct block block;
    fputs("\n### Setup\n", out);
    if (*report->setup.command) {
        fprintf(block_begin(&block), "%s\n", clip(report->setup.command, 5 * MAX_TEXT_BYTES));
        block_end(&block, out);
    }
    fputc('\n', out);
    fact_list facts = facts_of(report);
    FOR_EACH (fact, facts) {
        bool is_one_line = fact->values.count == 1 || !strcmp(fact->title, "Versions");
        fprintf(out, "- **%s:**", fact->title);
        FOR_EACH (value, fact->values)
            if (is_one_line)
                fprintf(out, "%s %s", value == fact->values.items ? "" : ",", plain(*value));
            else
                fprintf(out, "\n  - %s", plain_block(*value));
        fputc('\n', out);
    }
}

static void print_stacks(FILE *out, const struct postmortem *report)
{
    const struct failure *failure = postmortem_told_failure(report);
    const struct gpu_snapshot *gpu = report->focus;
    struct block block;
    if (failure) {
        fputs("\n### Where\n", out);
        render_stack(block_begin(&block), failure->process, failure->stack, 0, FAILURE_FRAMES);
        block_end(&block, out);
    }
    if (!gpu || !gpu->holders.count)
        return;
    fputs("\n### Over time, and the largest holders\n", out);
    render_chart(block_begin(&block), report, gpu);
    holder_list holders = breakdown_holders(report, gpu);
    FOR_EACH (holder, holders) {
        fprintf(block.file, "\n%s  %s\n", BYTES(holder->bytes),
                clip(phrase_holder(gpu, holder), MAX_TEXT_BYTES));
        render_stack(block.file, holder->process, holder->stack, 4, HOLDER_FRAMES);
    }
    block_end(&block, out);
}

static void render(const struct postmortem *report, FILE *out)
{
    text_list verdict = phrase_verdict(report);
    FOR_EACH (line, verdict)
        fprintf(out, line == verdict.items ? "**%s**\n" : "\n%s\n", plain_block(*line));
    print_findings(out, report);
    if (report->focus)
        print_gpu(out, report, report->focus);
    print_fixes(out, report);
    print_setup(out, report);
    print_stacks(out, report);
    for (size_t i = 0; i < report->summary->gpus.count && i < MAX_GPUS; i++)
        if (report->gpus[i] != report->focus)
            print_gpu(out, report, report->gpus[i]);
    if (report->summary->gpus.count > MAX_GPUS)
        fputs("\nThe text and HTML reports show the other GPUs.\n", out);
    fputs(report->notes.count ? "\n### Notes\n\n" : "", out);
    FOR_EACH (note, report->notes)
        fprintf(out, "- %s\n", plain_block(*note));
}

static void render_answer(const struct fit_answer *answer, FILE *out)
{
    FOR_EACH (sentence, answer->sentences)
        fprintf(out, "%s\n", plain_block(*sentence));
}

const struct output_format markdown_format = {"markdown", "*.md|*.markdown", .render = render,
                                              .render_answer = render_answer};
