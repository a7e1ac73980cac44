/* The words of the page. */
#include "analyzer/render/page_data.h"

#include <string.h>

#include "analyzer/render/facts.h"
#include "analyzer/render/page_gpus.h"
#include "analyzer/render/page_text.h"
#include "analyzer/render/palette.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/stack.h"

static json_t *texts_json(text_list texts, size_t detail)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts.count && i < 8 + detail / 8; i++)
        json_array_append_new(array, page_text(texts.items[i], detail));
    return array;
}

static json_t *series_json(void)
{
    json_t *array = json_array();
    for (int i = 0; i < SERIES_COUNT; i++)
        json_array_append_new(array, json_pack("{s:s, s:s}", "title", series_title(i, false),
                                               "colour", format("#%06x", palette[i])));
    return array;
}

static json_t *where_json(const struct failure *failure)
{
    json_t *array = json_array();
    frame_list frames = failure
                            ? stack_model_frames(failure->process, failure->stack, FAILURE_FRAMES)
                            : (frame_list){0};
    for (size_t i = 0; i < frames.count; i++)
        json_array_append_new(array, json_pack("[oo]", page_text(frame_name(&frames.items[i]), 0),
                                               page_text(frame_where(&frames.items[i]), 0)));
    return array;
}

json_t *page_report(const struct postmortem *report, size_t detail)
{
    json_t *findings = json_array(), *facts = json_array(), *stages = json_array();
    text_list fixes = {0}, futile = {0};
    FOR_EACH (finding, report->findings) {
        json_array_append_new(findings,
                              json_pack("{s:s, s:s, s:o, s:o}", "kind",
                                        phrase_finding_kind(report, finding), "id", finding->id,
                                        "summary", page_text(finding->summary, detail), "evidence",
                                        texts_json(finding->evidence, detail)));
        FOR_EACH (fix, finding->fixes)
            *LIST_ADD(fixes) = fix->text;
        FOR_EACH (remedy, finding->futile)
            *LIST_ADD(futile) = *remedy;
    }
    fact_list all = facts_of(report);
    FOR_EACH (fact, all)
        json_array_append_new(facts,
                              json_pack("[so]", fact->title, texts_json(fact->values, detail)));
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        json_array_append_new(stages, json_string(stage ? stage_names[stage] : ""));

    json_t *root = need(json_pack(
        "{s:s, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:{s:i, s:i, s:i}, s:o}", "launch",
        report->summary->launch->id, "isBad", summary_ended_badly(report->summary), "verdict",
        texts_json(phrase_verdict(report), detail), "findings", findings, "fixes",
        texts_json(fixes, detail), "futile", texts_json(futile, detail), "where",
        where_json(postmortem_told_failure(report)), "command",
        page_text(report->setup.command, detail), "facts", facts, "notes",
        texts_json(report->notes, detail), "series", series_json(), "special", "cached",
        SERIES_CACHED, "beyond", SERIES_UNTRACKED, "free", SERIES_FREE, "stages", stages));
    page_add_gpus(root, report, detail);
    return root;
}

static json_t *change_json(const struct size_change *change, bool is_lead)
{
    return json_pack("{s:o, s:i, s:b, s:[II], s:[sss]}", "title", page_text(change->title, 0),
                     "series", change->series, "isLead", is_lead, "bytes",
                     (json_int_t)change->bytes[SIDE_A], (json_int_t)change->bytes[SIDE_B], "sizes",
                     BYTES(change->bytes[SIDE_A]), BYTES(change->bytes[SIDE_B]),
                     phrase_change(change));
}

json_t *page_comparison(const struct comparison *comparison, size_t detail)
{
    json_t *terms = json_array(), *holders = json_array(), *settings = json_array(),
           *sides = json_array();
    FOR_EACH (term, comparison->terms)
        if (size_change_has_row(term))
            json_array_append_new(terms, change_json(term, comparison->lead == term->name));
    FOR_EACH (holder, comparison->holders)
        if (size_change_is_notable(holder) &&
            json_array_size(holders) < smaller(comparison->sides[SIDE_A]->holder_limit, 8 + detail))
            json_array_append_new(holders, change_json(holder, false));
    FOR_EACH (change, comparison->settings)
        json_array_append_new(
            settings, json_pack("[ooo]", page_text(change->name, detail),
                                page_text(setting_change_text(change->sides[SIDE_A]), detail),
                                page_text(setting_change_text(change->sides[SIDE_B]), detail)));
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        json_t *report = page_report(comparison->sides[side], page_side_detail(detail));
        json_object_set_new(report, "side", json_string(phrase_side(comparison->sides[side])));
        json_array_append_new(sides, report);
    }
    return need(json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "summary",
                          page_text(comparison->summary, detail), "evidence",
                          texts_json(comparison->evidence, detail), "terms", terms, "holders",
                          holders, "settings", settings, "sides", sides));
}
