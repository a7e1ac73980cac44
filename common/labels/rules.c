/* Reads phase rules and matches frames against them. */
#include "common/labels/rules.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/embed.h"
#include "common/base/text.h"
#include "vlmtrace_format.h"

/* The build joins the engines' rules and those of this folder, with general.rules last. */
EMBED_TEXT(built_in_rules, BUILT_IN_RULES);

enum {
    MAX_CONDITIONS = 6
};

struct rule {
    struct rule *next;
    uint8_t verb, value, condition_count;
    struct condition {
        uint8_t subject;
        bool is_negated;
        const char *patterns; /* points into `words` */
    } conditions[MAX_CONDITIONS];
    char words[];
};

struct rules {
    struct rule *first; /* in order of precedence */
};

struct parser {
    const char *origin;
    unsigned line;
    char *error;
};

static const char *const verbs[VERB_COUNT] = {"phase", "owner", "part", "stage", "role"};
static const char *const subjects[SUBJECT_COUNT] = {"function", "class", "file", "tensor", "model"};
static const char *const parts[PART_COUNT] = {"none", "vision", "llm", "audio"};
#define ROLE_NAME(enumerator, name) name,
static const char *const roles[] = {FRAME_ROLES(ROLE_NAME)};
static const struct {
    const char *const *names;
    int count;
} values[VERB_COUNT] = {
    [VERB_PHASE] = {phase_names, PHASE_COUNT}, [VERB_OWNER] = {phase_names, PHASE_COUNT},
    [VERB_PART] = {parts, PART_COUNT},         [VERB_STAGE] = {stage_names, STAGE_COUNT},
    [VERB_ROLE] = {roles, FRAME_ROLE_COUNT},
};

__attribute__((format(printf, 2, 3))) static bool fail(struct parser *parser, const char *format,
                                                       ...)
{
    va_list args;
    va_start(args, format);
    int used =
        snprintf(parser->error, RULES_ERROR_SIZE, "%.200s:%u: ", parser->origin, parser->line);
    vsnprintf(parser->error + used, RULES_ERROR_SIZE - (size_t)used, format, args);
    va_end(args);
    return false;
}

static bool parse_name(struct parser *parser, const char *word, const char *const *names, int count,
                       uint8_t *index)
{
    int found = word ? name_index(names, count, word) : -1;
    if (found >= 0) {
        *index = (uint8_t)found;
        return true;
    }
    char choices[320] = "", *next = choices;
    for (int i = 0; i < count; i++)
        next = stpcpy(stpcpy(next, i ? ", " : ""), names[i]);
    return fail(parser, "found '%.40s' where one of these belongs: %s", word ? word : "", choices);
}

static bool parse_condition(struct parser *parser, char *word, struct condition *condition)
{
    char *equals = strchr(word, '=');
    if (!equals || equals == word)
        return fail(parser, "'%.40s' is not a condition such as function=forward|encode", word);
    condition->is_negated = equals[-1] == '!';
    condition->patterns = equals + 1;
    equals[condition->is_negated ? -1 : 0] = '\0';
    if (!parse_name(parser, word, subjects, SUBJECT_COUNT, &condition->subject))
        return false;
    if (!*condition->patterns || strpbrk(condition->patterns, "\"'"))
        return fail(parser, "%s= needs a pattern, with no spaces or quotes", word);
    return true;
}

static char *next_word(char *line, char **rest)
{
    char *word = strtok_r(line, " \t", rest);
    return word && *word != '#' ? word : NULL;
}

/* A line with no rule on it leaves `rule` without conditions. */
static bool parse_rule(struct parser *parser, struct rule *rule)
{
    char *rest, *word = next_word(rule->words, &rest);
    if (!word)
        return true;
    if (!parse_name(parser, word, verbs, VERB_COUNT, &rule->verb) ||
        !parse_name(parser, next_word(NULL, &rest), values[rule->verb].names,
                    values[rule->verb].count, &rule->value))
        return false;

    while ((word = next_word(NULL, &rest))) {
        if (rule->condition_count == MAX_CONDITIONS)
            return fail(parser, "a rule takes at most %d conditions", MAX_CONDITIONS);
        if (!parse_condition(parser, word, &rule->conditions[rule->condition_count++]))
            return false;
    }
    return rule->condition_count || fail(parser, "the rule needs a condition, such as class=Name");
}

static void free_list(struct rule *rule, const struct rule *end)
{
    for (struct rule *next; rule != end; rule = next) {
        next = rule->next;
        free(rule);
    }
}

/* Text copied from a web page may have no-break spaces. Nothing unprintable reaches a message. */
static void copy_line(char *out, const char *line, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)line[i];
        bool is_hard_space = byte == 0xc2 && i + 1 < length && line[i + 1] == '\xa0';
        i += is_hard_space;
        *out++ = (char)(is_hard_space || byte < ' ' || byte == 0x7f ? ' ' : byte);
    }
}

bool rules_add(struct rules *rules, const char *origin, const char *text, size_t size,
               char error[RULES_ERROR_SIZE])
{
    struct parser parser = {.origin = origin, .line = 1, .error = error};
    if (memchr(text, '\0', size))
        return fail(&parser, "this is not UTF-8 text; save the file as UTF-8");
    const char *end = text + size;
    if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3))
        text += 3;

    struct rule *added = NULL, **tail = &added;
    for (; text < end; parser.line++) {
        size_t length = 0;
        while (text + length < end && text[length] != '\n' && text[length] != '\r')
            length++;
        struct rule *rule = calloc(1, sizeof *rule + length + 1);
        if (rule)
            copy_line(rule->words, text, length);
        if (!rule || !parse_rule(&parser, rule)) {
            if (!rule)
                fail(&parser, "out of memory");
            free(rule);
            free_list(added, NULL);
            return false;
        }
        if (rule->condition_count) {
            *tail = rule;
            tail = &rule->next;
        } else {
            free(rule);
        }
        text += length;
        text += end - text >= 2 && !memcmp(text, "\r\n", 2) ? 2 : text < end;
    }
    *tail = rules->first;
    rules->first = added;
    return true;
}

char *rules_add_file(struct rules *rules, const char *path, char error[RULES_ERROR_SIZE])
{
    size_t size;
    char *text = text_read_file(path, VLMT_MAX_TEXT_BYTES, &size);
    if (!text)
        snprintf(error, RULES_ERROR_SIZE, "cannot read %.200s: %s", path, strerror(errno));
    else if (size == VLMT_MAX_TEXT_BYTES)
        snprintf(error, RULES_ERROR_SIZE, "%.200s: a rules file must be under 64 KiB", path);
    else if (rules_add(rules, path, text, size, error))
        return text;
    free(text);
    return NULL;
}

const char *rules_verb_name(enum verb verb)
{
    return verbs[verb];
}

const char *rules_value_name(enum verb verb, unsigned value)
{
    return values[verb].names[value];
}

static struct rules built_in;
static char built_in_error[RULES_ERROR_SIZE];

static void parse_built_in(void)
{
    rules_add(&built_in, "built-in.rules", built_in_rules, strlen(built_in_rules), built_in_error);
}

const char *rules_mistake(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse_built_in);
    return *built_in_error ? built_in_error : NULL;
}

const char *rules_built_in_text(void)
{
    return built_in_rules;
}

struct rules *rules_new(void)
{
    struct rules *rules = rules_mistake() ? NULL : malloc(sizeof *rules);
    if (rules)
        *rules = built_in;
    return rules;
}

void rules_free(struct rules *rules)
{
    if (rules)
        free_list(rules->first, built_in.first);
    free(rules);
}

static bool rule_matches(const struct rule *rule, const char *const frame[SUBJECT_COUNT])
{
    for (unsigned i = 0; i < rule->condition_count; i++) {
        const struct condition *condition = &rule->conditions[i];
        const char *text = frame[condition->subject];
        if ((text && *text && text_matches(condition->patterns, text)) == condition->is_negated)
            return false;
    }
    return true;
}

struct verdict rules_match(const struct rules *rules, const char *const frame[SUBJECT_COUNT])
{
    struct verdict verdict = {0};
    const char *subjects[SUBJECT_COUNT];
    memcpy(subjects, frame, sizeof subjects);
    for (const struct rule *rule = rules->first; rule; rule = rule->next) {
        /* A user's rules may name their environment. The built-in ones mean packages. */
        if (rule == built_in.first && frame[SUBJECT_FILE])
            subjects[SUBJECT_FILE] = text_within_environment(frame[SUBJECT_FILE]);
        if (!verdict.said[rule->verb] && rule_matches(rule, subjects))
            verdict.said[rule->verb] = 1 + rule->value;
    }
    return verdict;
}

struct verdict verdict_nest(struct verdict outer, struct verdict inner)
{
    for (int verb = 0; verb < VERB_COUNT; verb++) {
        /* Engines capture graphs from within their warm-up and their profile run. */
        bool outer_wins =
            verb == VERB_OWNER || (verb == VERB_STAGE && inner.said[verb] != 1 + STAGE_CAPTURE);
        if (outer.said[verb] && (outer_wins || !inner.said[verb]))
            inner.said[verb] = outer.said[verb];
    }
    return inner;
}

enum phase part_weights(enum part part)
{
    static const uint8_t weights[] = {PHASE_WEIGHTS, PHASE_VISION_WEIGHTS, PHASE_LLM_WEIGHTS,
                                      PHASE_AUDIO_WEIGHTS};
    return weights[part];
}

struct label verdict_label(struct verdict verdict)
{
    static const uint8_t activations[] = {PHASE_ACTIVATIONS, PHASE_VISION_ACTIVATIONS,
                                          PHASE_LLM_ACTIVATIONS, PHASE_AUDIO_ACTIVATIONS};
    struct label label = {verdict_value(verdict, VERB_PHASE), verdict_value(verdict, VERB_STAGE)};
    if (verdict.said[VERB_OWNER])
        label.phase = verdict_value(verdict, VERB_OWNER);
    else if (label.phase == PHASE_WEIGHTS)
        label.phase = part_weights(verdict_value(verdict, VERB_PART));
    else if (label.phase == PHASE_ACTIVATIONS)
        label.phase = activations[verdict_value(verdict, VERB_PART)];

    if (label.stage == STAGE_OTHER && phase_is_weights(label.phase))
        label.stage = STAGE_LOAD;
    return label;
}
