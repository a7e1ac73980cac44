/* A comparison of two launches, as text and as JSON. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/render/phrases.h"
#include "analyzer/render/render.h"
#include "analyzer/render/terminal.h"

static void print_change(FILE *out, const char *title, const struct size_change *change,
                         bool is_lead)
{
    const char *difference = phrase_change(size_change_bytes(change));
    fprintf(out, "  %-22s %10s %10s", title, BYTES(change->bytes[SIDE_A]),
            BYTES(change->bytes[SIDE_B]));
    fprintf(out, "%*s%s\n", *difference ? 12 : 0, difference, is_lead ? "  <-" : "");
}

static void print_side(FILE *out, const char *lead, const struct postmortem *report)
{
    paragraph(out, lead, 3, phrase_side(report));
    if (*report->setup.command)
        paragraph(out, "   $ ", 7, report->setup.command);
}

void render_comparison_text(const struct comparison *comparison, FILE *out)
{
    paragraph_in(INK_BOLD, out, "", 0, comparison->summary);
    FOR_EACH (evidence, comparison->evidence)
        paragraph(out, "  ", 4, *evidence);
    fprintf(out, "\n%-24s %10s %10s %11s\n", "Over all GPUs", "A", "B", "B less A");
    FOR_EACH (term, comparison->terms)
        print_change(out, term->title, term, comparison->lead == term->name);

    fputs(comparison->settings.count ? "\nSettings that differ\n" : "", out);
    FOR_EACH (change, comparison->settings)
        paragraph(out, "  ", 6,
                  format("%s: %s -> %s", change->name, setting_change_text(change->sides[SIDE_A]),
                         setting_change_text(change->sides[SIDE_B])));

    for (size_t i = 0; i < comparison->holders.count && i < comparison->sides[SIDE_A]->holder_limit;
         i++) {
        const struct size_change *holder = &comparison->holders.items[i];
        fprintf(out, "%s  %s\n", i ? "" : "\nHolders that differ most\n",
                clip_middle(holder->title, WIDTH - 2));
        print_change(out, format("  %s", holder->name), holder, false);
    }
    fputc('\n', out);
    print_side(out, "A: ", comparison->sides[SIDE_A]);
    print_side(out, "B: ", comparison->sides[SIDE_B]);
}

static json_t *side_json(const struct postmortem *report)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:b, s:s?}", "launch", report->summary->launch->id,
                     "command", report->setup.command, "outcome", outcome_names[report->outcome],
                     "at", moment_names[report->moment], "complete", report->summary->is_complete,
                     "finding", report->findings.count ? report->findings.items[0].id : NULL);
}

static json_t *change_json(const struct size_change *change, const char *key, const char *function)
{
    return json_pack("{s:s, s:s*, s:I, s:I, s:I}", key, change->name, "function", function,
                     "a_bytes", (json_int_t)change->bytes[SIDE_A], "b_bytes",
                     (json_int_t)change->bytes[SIDE_B], "change_bytes",
                     (json_int_t)size_change_bytes(change));
}

static json_t *setting_json(const struct launch_setting *setting)
{
    return setting ? json_pack("{s:s, s:s}", "value", setting->value, "source",
                               source_names[setting->source])
                   : json_null();
}

void render_comparison_json(const struct comparison *comparison, FILE *out)
{
    json_t *evidence = json_array(), *terms = json_array(), *holders = json_array(),
           *settings = json_array();
    FOR_EACH (text, comparison->evidence)
        json_array_append_new(evidence, json_string(*text));
    FOR_EACH (term, comparison->terms)
        json_array_append_new(terms, change_json(term, "name", NULL));
    FOR_EACH (holder, comparison->holders)
        if (json_array_size(holders) < comparison->sides[SIDE_A]->holder_limit)
            json_array_append_new(holders, change_json(holder, "phase", holder->title));
    FOR_EACH (change, comparison->settings)
        json_array_append_new(settings, json_pack("{s:s, s:o, s:o}", "name", change->name, "a",
                                                  setting_json(change->sides[SIDE_A]), "b",
                                                  setting_json(change->sides[SIDE_B])));
    json_t *root = need(json_pack(
        "{s:i, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:o}", "schema", JSON_SCHEMA, "summary",
        comparison->summary, "lead", comparison->lead, "evidence", evidence, "a",
        side_json(comparison->sides[SIDE_A]), "b", side_json(comparison->sides[SIDE_B]), "terms",
        terms, "holders", holders, "settings", settings));
    json_dumpf(root, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(root);
}
