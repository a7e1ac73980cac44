/* Puts a filter on each trace, which treats a record's text by its type's traits. */
#include "analyzer/privacy/scrub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/privacy/anonymize.h"
#include "analyzer/privacy/scrub_facts.h"
#include "analyzer/privacy/scrub_frames.h"
#include "common/format/traits.h"

struct filter {
    struct scrubber *scrubber;
    const struct rule_mends *mends;
    const char **strings; /* by id */
    size_t string_count;
    char *text; /* of the last record */
    size_t room_bytes;
};

/* The mends come first, so that they take precedence in a pack too. */
static const char *rules_of(const struct filter *filter, const char *text)
{
    char *rules = (char *)format("%s%s", filter->mends->text, scrub_rules(filter->scrubber, text));
    if (strlen(rules) > VLMT_MAX_TEXT_BYTES) {
        char *end = memrchr(rules, '\n', VLMT_MAX_TEXT_BYTES);
        *(end ? end : rules) = '\0';
    }
    return filter->scrubber->anonymizes ? NULL : rules;
}

/* Returns NULL if the text must go. That goes for any text that no row of the traits describes. */
static const char *new_text(const struct filter *filter, const struct record *record)
{
    struct scrubber *scrubber = filter->scrubber;
    const char *text = format("%.*s", (int)record->text_bytes, record->text);
    switch ((enum record_text)record_traits(record->type)->text) {
    case RECORD_TEXT_STRING:
        return record->string.id < filter->string_count ? filter->strings[record->string.id] : NULL;
    case RECORD_TEXT_FACT:
        return scrub_fact(scrubber, text);
    case RECORD_TEXT_RULES:
        return rules_of(filter, text);
    case RECORD_TEXT_SENTENCE:
        return scrubber->anonymizes && strchr(text, '/') ? "a note that names a file was removed"
                                                         : scrub_text(scrubber, text);
    case RECORD_TEXT_MARK:
        return scrubber->anonymizes ? anonymize_name(&scrubber->hidden, text)
                                    : scrub_text(scrubber, text);
    case RECORD_TEXT_PROCESS_NAME:
        return scrub_text(scrubber,
                          scrubber->anonymizes ? anonymize_process(&scrubber->hidden, text) : text);
    case RECORD_TEXT_REQUESTS:
        return "";
    case RECORD_TEXT_FILE_PIECE:
    case RECORD_NO_TEXT:
        break;
    }
    return NULL;
}

static size_t numbers_given(const struct scrubber *scrubber)
{
    return scrubber->folders.count + scrubber->hidden.count +
           private_names_host_count(scrubber->names);
}

/* A trace may have millions of marks, so what one took is given back, unless a table has grown. */
static bool filter_record(void *argument, struct record *record)
{
    struct filter *filter = argument;
    enum record_text kind = record_traits(record->type)->text;
    if (kind == RECORD_TEXT_FILE_PIECE) /* only tensors' names and shapes */
        return true;
    const void *mark = keep_mark();
    size_t numbers = numbers_given(filter->scrubber);
    const char *text = new_text(filter, record);
    char *copy = text ? need(strndup(text, VLMT_MAX_TEXT_BYTES)) : NULL;
    if (numbers_given(filter->scrubber) == numbers)
        keep_no_more(mark);

    record->text = NULL;
    record->text_bytes = copy ? strlen(copy) : 0;
    if (!copy)
        return kind == RECORD_NO_TEXT;
    if (record->text_bytes >= filter->room_bytes)
        filter->text = keep_zeroed(filter->room_bytes = 2 * record->text_bytes + 1, 1);
    record->text = memcpy(filter->text, copy, record->text_bytes);
    free(copy);
    return true;
}

struct scrubber *scrubber_new(const struct launch_summary *const *summaries, size_t count,
                              bool anonymizes)
{
    struct scrubber *scrubber = keep_zeroed(1, sizeof *scrubber);
    *scrubber = (struct scrubber){private_names_new(), .anonymizes = anonymizes};
    for (size_t i = 0; i < count; i++)
        private_names_learn(scrubber->names, summaries[i]->replay, summaries[i]->launch->id);
    return scrubber;
}

static const char *scrub_sentence(struct scrubber *scrubber, const char *text, const char *neutral)
{
    return scrubber->anonymizes ? neutral : scrub_text(scrubber, text);
}

static void scrub_beside_traces(struct scrubber *scrubber, const struct launch_files *original,
                                struct launch_files *view)
{
    if (!launch_has_made_up_id(original))
        view->id = clip(scrub_sentence(scrubber, original->id, "hidden"), VLMT_LAUNCH_ID_SIZE - 1);
    snprintf(view->status.id, sizeof view->status.id, "%s", view->id);
    view->notes = view->unreadable = (text_list){0};
    FOR_EACH (note, original->notes)
        *LIST_ADD(view->notes) = scrub_text(scrubber, *note);
    FOR_EACH (trouble, original->unreadable)
        *LIST_ADD(view->unreadable) =
            scrub_sentence(scrubber, *trouble, "a trace of this launch could not be read");
}

struct launch_files *scrub_launch(struct scrubber *scrubber, const struct launch_summary *summary)
{
    const struct launch_files *original = summary->launch;
    struct launch_files *view = keep_zeroed(1, sizeof *view);
    *view = *original;
    memset(&view->traces, 0, sizeof view->traces);

    /* The command's folders get the first numbers. */
    FOR_EACH (process, summary->replay->processes)
        scrub_fact(scrubber, format("command=%s", process->command));
    scrub_beside_traces(scrubber, original, view);
    const char *own_rules = original->rules_text ? scrub_rules(scrubber, original->rules_text) : "";
    struct rule_mends *mends = keep_zeroed(1, sizeof *mends);
    mends->text = "";
    FOR_EACH (process, summary->replay->processes) {
        struct filter *filter = keep_zeroed(1, sizeof *filter);
        *filter = (struct filter){scrubber, mends, scrub_strings(scrubber, process),
                                  .string_count = process->ledger->catalog.string_count};
        scrub_mend_rules(scrubber, process, filter->strings, own_rules, mends);
        struct trace *trace = LIST_ADD(view->traces);
        *trace = *process->trace;
        trace->name = format("%zu-pid-%u" VLMT_SUFFIX, view->traces.count, trace->header.pid);
        trace->damage = trace->damage ? scrub_text(scrubber, trace->damage) : NULL;
        trace->filter = filter_record;
        trace->filter_argument = filter;
    }
    view->rules_text = format("%s%s", mends->text, own_rules);
    return view;
}
