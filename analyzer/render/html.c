/* One page that needs nothing else. Its script gets the data as JSON, and sets it only as text. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/render/output_format.h"
#include "analyzer/render/page_data.h"
#include "analyzer/render/page_gpus.h"
#include "common/base/embed.h"

#define PAGE "analyzer/render/page/"
EMBED_TEXT(page_markup, PAGE "page.html");
EMBED_TEXT(page_style, PAGE "style.css");
EMBED_TEXT(page_parts, PAGE "parts.js");
EMBED_TEXT(page_chart, PAGE "chart.js");
EMBED_TEXT(page_flame, PAGE "flame.js");
EMBED_TEXT(page_explorer, PAGE "explorer.js");
EMBED_TEXT(page_main, PAGE "main.js");

enum {
    MAX_DATA_BYTES = 4500 * 1000
};

/* Nothing in the result can end a script, or begin a comment. */
static const char *dump(json_t *data)
{
    char *json = need(json_dumps(data, JSON_COMPACT | JSON_REAL_PRECISION(14))), *text;
    size_t size;
    FILE *out = need(open_memstream(&text, &size));
    for (const char *at = json; *at; at++)
        if (strchr("<>&", *at))
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at, out);
    fclose(out);
    free(json);
    json_decref(data);
    return keep(text);
}

static void print_page(FILE *out, const char *data)
{
    const struct {
        const char *name, *text;
    } parts[] = {{"@style@", page_style},
                 {"@data@", data},
                 {"@script@", format("%s\n%s\n%s\n%s\n%s", page_parts, page_chart, page_flame,
                                     page_explorer, page_main)}};
    const char *markup = page_markup;
    for (size_t i = 0; i < COUNT(parts); i++) {
        const char *place = need(strstr(markup, parts[i].name));
        fprintf(out, "%.*s%s", (int)(place - markup), markup, parts[i].text);
        markup = place + strlen(parts[i].name);
    }
    fputs(markup, out);
}

static void render(const struct postmortem *report, FILE *out)
{
    const char *data = NULL;
    for (size_t detail = PAGE_FULL_DETAIL; detail && (!data || strlen(data) > MAX_DATA_BYTES);
         detail /= 4)
        data = dump(page_report(report, detail));
    print_page(out, data);
}

static void render_comparison(const struct comparison *comparison, FILE *out)
{
    const char *data = NULL;
    for (size_t detail = PAGE_FULL_DETAIL; detail && (!data || strlen(data) > MAX_DATA_BYTES);
         detail /= 4)
        data = dump(page_comparison(comparison, detail));
    print_page(out, data);
}

static void render_answer(const struct fit_answer *answer, FILE *out)
{
    fputs("<!doctype html>\n<meta charset=\"utf-8\">\n<title>vlmtrace fit</title>\n", out);
    FOR_EACH (sentence, answer->sentences) {
        fputs("<p>", out);
        for (const char *at = *sentence; *at; at++)
            if (strchr("<>&", *at))
                fprintf(out, "&#%d;", *at);
            else
                fputc(*at, out);
        fputs("</p>\n", out);
    }
}

static size_t slots(size_t gpu_count)
{
    return page_timeline_slots(PAGE_FULL_DETAIL, gpu_count);
}

static size_t slots_of_a_side(size_t gpu_count)
{
    return page_timeline_slots(page_side_detail(PAGE_FULL_DETAIL), gpu_count);
}

const struct output_format html_format = {
    "html",
    "*.html|*.htm",
    .render = render,
    .render_answer = render_answer,
    .extras = {slots, .samples_holders = true, .has_close_up = true, .has_slack_segments = true},
    .render_comparison = render_comparison,
    .comparison_extras = {slots_of_a_side, .samples_holders = true, .has_close_up = true,
                          .has_slack_segments = true},
};
