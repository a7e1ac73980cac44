/* Scrubs each string by what it names, then labels the frames again and compares. */
#include "analyzer/privacy/scrub_frames.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/privacy/anonymize.h"
#include "analyzer/privacy/public_names.h"
#include "analyzer/privacy/rewrite.h"
#include "common/base/text.h"
#include "common/format/traits.h"

enum string_use {
    USE_UNKNOWN,
    USE_PUBLIC,
    USE_FILE,
};

/* A library's frame can have one of the user's classes for its `self`, so no class is public. */
static bool has_public_function(const struct catalog *catalog, const struct frame *frame)
{
    const char *file = catalog_string(catalog, frame->file);
    if (frame->kind == VLMT_FRAME_PHASE)
        return name_index(phase_names, PHASE_COUNT, catalog_string(catalog, frame->function)) >= 0;
    return public_is_installed(file) ||
           (frame->kind == VLMT_FRAME_NATIVE && public_is_file(text_base_name(file)));
}

static bool names_a_call(const char *text)
{
    if (!strcmp(text, RECORD_TORCH_CALL))
        return true;
    size_t prefix = strspn(text, "cuda");
    return text_matches("cu*", text) && isupper((unsigned char)text[prefix]) &&
           !strpbrk(text, " /.:");
}

/* A host is often called after its GPUs. */
static bool names_a_gpu(const struct replay_process *process, const char *text)
{
    const struct catalog *catalog = &process->ledger->catalog;
    for (int i = 0; i < VLMT_MAX_DEVICES; i++) {
        const struct ledger_device *used = &process->ledger->devices[i];
        const struct visible_gpu *visible = &process->host_samples.visible[i];
        if (text == catalog_string(catalog, used->name) ||
            text == catalog_string(catalog, used->uuid) ||
            (visible->name && (!strcmp(text, visible->name) || !strcmp(text, visible->uuid))))
            return true;
    }
    return false;
}

const char **scrub_strings(struct scrubber *scrubber, const struct replay_process *process)
{
    const struct catalog *catalog = &process->ledger->catalog;
    const char **strings = keep_zeroed(catalog->string_count, sizeof *strings);
    uint8_t *uses = keep_zeroed(catalog->string_count, sizeof *uses);
    if (scrubber->anonymizes)
        anonymize_frames(&scrubber->hidden, catalog, strings);
    for (size_t id = 1; id < catalog->frame_count; id++) {
        const struct frame *frame = catalog_frame(catalog, id);
        if (larger(frame->file, frame->function) >= catalog->string_count)
            continue;
        uses[frame->file] = USE_FILE;
        if (!uses[frame->function] && has_public_function(catalog, frame))
            uses[frame->function] = USE_PUBLIC;
    }
    for (size_t id = 1; id < catalog->string_count; id++) {
        const char *text = strings[id] ? strings[id] : catalog->strings[id];
        if (text && uses[id] == USE_FILE) {
            text = scrub_path(scrubber, text);
        } else if (text && !uses[id] && !names_a_call(text) && !names_a_gpu(process, text) &&
                   !public_is_identifier(text)) {
            /* No frame has it: an argument's name, a class, or one whose record was dropped. */
            if (scrubber->anonymizes && !strings[id])
                text = anonymize_identifier(&scrubber->hidden, text);
            text = scrub_text(scrubber, text);
        }
        strings[id] = text && text == catalog->strings[id] ? keep(strdup(text)) : text;
    }
    return strings;
}

const char *scrub_rules(struct scrubber *scrubber, const char *text)
{
    if (scrubber->anonymizes)
        return "";
    struct rewrite rewrite = {.text = text};
    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\r\n"), code = 0;
        while (code < length &&
               (line[code] != '#' || (code && isgraph((unsigned char)line[code - 1]))))
            code++;
        const char *rule = format("%.*s", (int)code, line);
        code = scrub_text(scrubber, rule) == rule ? code : 0;
        rewrite_replace(&rewrite, line + code, length - code, "");
        line += length + !!line[length];
    }
    return rewrite_end(&rewrite);
}

/* A pattern cannot hold these, and matches no empty text. */
static const char *condition(const char *key, const char *subject)
{
    char *pattern = keep(strdup(subject));
    for (char *at = pattern; (at = strpbrk(at, " \"'|")); at++)
        *at = '*';
    return *subject ? format("%s=%s", key, pattern) : format("%s!=*", key);
}

static void mend(struct rule_mends *mends, const struct rules *rules, struct verdict original,
                 const char *const subjects[SUBJECT_COUNT])
{
    struct verdict now = rules_match(rules, subjects);
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        uint8_t said = original.said[verb];
        if (!said || said == now.said[verb])
            continue;
        const char *rule = format(
            "%s %s %s %s %s\n", rules_verb_name(verb), rules_value_name(verb, said - 1),
            condition("function", subjects[SUBJECT_FUNCTION]),
            condition("class", subjects[SUBJECT_CLASS]), condition("file", subjects[SUBJECT_FILE]));
        size_t count = mends->known.count;
        if (numbering_of(&mends->known, rule) > count &&
            strlen(mends->text) + strlen(rule) < VLMT_MAX_TEXT_BYTES)
            mends->text = format("%s%s", mends->text, rule);
    }
}

static void add_rules(struct rules *rules, const char *text)
{
    char error[RULES_ERROR_SIZE];
    rules_add(rules, "", text, strlen(text), error); /* a mistake is noted when they are replayed */
}

void scrub_mend_rules(struct scrubber *scrubber, const struct replay_process *process,
                      const char **strings, const char *own_rules, struct rule_mends *mends)
{
    const struct catalog *catalog = &process->ledger->catalog;
    struct rules *rules = need(rules_new());
    FOR_EACH (text, process->rules_texts)
        add_rules(rules, scrub_rules(scrubber, *text));
    add_rules(rules, own_rules);
    for (size_t id = 1; id < catalog->frame_count; id++) {
        const struct frame *frame = catalog_frame(catalog, id);
        const uint32_t ids[] = {[SUBJECT_FUNCTION] = frame->function,
                                [SUBJECT_CLASS] = frame->class_name,
                                [SUBJECT_FILE] = frame->file};
        const char *subjects[SUBJECT_COUNT] = {0};
        for (size_t i = 0; i < COUNT(ids); i++)
            subjects[i] = ids[i] < catalog->string_count && strings[ids[i]] ? strings[ids[i]] : "";
        if (frame->kind < VLMT_FRAME_PHASE && (frame->function || frame->file))
            mend(mends, rules, frame->verdict, subjects);
    }
    rules_free(rules);
}
