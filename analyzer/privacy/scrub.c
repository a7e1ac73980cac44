/* Puts a filter on each trace. */
#include "analyzer/privacy/scrub.h"

#include <stdio.h>
#include <string.h>

#include "analyzer/privacy/anonymize.h"
#include "analyzer/privacy/private_names.h"
#include "analyzer/privacy/public_names.h"

struct scrubber {
    struct identities identities;
    struct anonymizer *anonymizer; /* or NULL */
    size_t process;
    char text[VLMT_MAX_TEXT_BYTES + 1];
};

static const char *new_text(struct scrubber *scrubber, const struct record *record)
{
    const char *text = scrubber->text;
    if (record->type == VLMT_INFO && text_matches("private=*", text))
        return NULL;
    if (!scrubber->anonymizer)
        return text;
    if (record->type == VLMT_STRING) {
        const char *name =
            anonymize_string(scrubber->anonymizer, scrubber->process, record->string.id);
        return name ? name : text;
    }
    return anonymize_text(scrubber->anonymizer, record->type, text);
}

/* A user named "intern" did not write vLLM's intern_vit.py. */
static const char *scrub_name(const struct identities *identities, const char *name)
{
    const char *inner = strstr(name, "-packages/") ? public_part_of(name) : NULL;
    if (!inner)
        return identities_remove(identities, name);
    return format("%s%s", identities_remove(identities, format("%.*s", (int)(inner - name), name)),
                  inner);
}

static bool filter(void *argument, struct record *record)
{
    struct scrubber *scrubber = argument;
    if (record->type == VLMT_CHECKPOINT) /* in pieces of fixed length, and only tensors' names */
        return true;
    snprintf(scrubber->text, sizeof scrubber->text, "%.*s", (int)record->text_bytes, record->text);
    const char *text = new_text(scrubber, record);
    if (!text)
        return false;
    record->text = record->type == VLMT_STRING ? scrub_name(&scrubber->identities, text)
                                               : identities_remove(&scrubber->identities, text);
    record->text_bytes = strnlen(record->text, VLMT_MAX_TEXT_BYTES);
    return true;
}

static const char *scrub_sentence(const struct identities *identities, const char *text,
                                  bool anonymizes, const char *otherwise)
{
    return anonymizes ? otherwise : identities_remove(identities, text);
}

struct launch_files *scrub_launch(const struct postmortem *report, bool anonymizes)
{
    const struct launch_files *original = report->summary->launch;
    struct identities identities = identities_find(report->summary->replay, original->id);
    struct anonymizer *anonymizer = anonymizes ? anonymizer_new(report) : NULL;
    struct launch_files *launch = keep_zeroed(1, sizeof *launch);
    *launch = (struct launch_files){.start_us = original->start_us,
                                    .has_status = original->has_status,
                                    .status = original->status,
                                    .rules_text = anonymizer ? anonymizer_rules(anonymizer) : NULL};
    launch->id = launch_has_made_up_id(original)
                     ? original->id
                     : clip(scrub_sentence(&identities, original->id, anonymizes, "hidden"),
                            VLMT_LAUNCH_ID_SIZE - 1);
    snprintf(launch->status.id, sizeof launch->status.id, "%s", launch->id);
    FOR_EACH (note, original->notes)
        *LIST_ADD(launch->notes) = identities_remove(&identities, *note);
    FOR_EACH (trouble, original->unreadable)
        *LIST_ADD(launch->unreadable) = scrub_sentence(&identities, *trouble, anonymizes,
                                                       "a trace of this launch could not be read");
    FOR_EACH (trace, original->traces) {
        struct scrubber *scrubber = keep_zeroed(1, sizeof *scrubber);
        scrubber->identities = identities;
        scrubber->anonymizer = anonymizer;
        scrubber->process = launch->traces.count;
        struct trace *view = LIST_ADD(launch->traces);
        *view = *trace;
        view->name = format("%zu-pid-%u" VLMT_SUFFIX, launch->traces.count, trace->header.pid);
        view->filter = filter;
        view->filter_argument = scrubber;
    }
    return launch;
}
