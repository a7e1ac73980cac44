/* Parses the built-in places on first use. Each word becomes a terminated piece of the text. */
#include "common/engines/places.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/embed.h"
#include "common/base/text.h"
#include "common/engines/engines.h"
#include "common/format/phase.h"

EMBED_TEXT(built_in_places, BUILT_IN_PLACES);

#define NAME_OF(enumerator, name) name,
const char *const input_part_names[] = {INPUT_PARTS(NAME_OF)};
const char *const yield_names[] = {YIELDS(NAME_OF)};

enum {
    MAX_WORDS = 11
};

struct parser {
    const struct engine *engine;
    struct place *place, **next_place;
    struct place_line **next_line;
    const char *path;
    unsigned line;
    char *error;
};

static void fail(struct parser *parser, const char *word, const char *trouble)
{
    if (!*parser->error)
        snprintf(parser->error, ENGINE_ERROR_SIZE, "%.80s:%u: '%.40s' %.60s", parser->path,
                 parser->line, word ? word : "", trouble);
}

static void begin_file(struct parser *parser, const char *path)
{
    *parser =
        (struct parser){.next_place = parser->next_place, .path = path, .error = parser->error};
    FOR_ENGINES (engine) {
        char pattern[96];
        snprintf(pattern, sizeof pattern, "*/%s/places.conf", engine->folder);
        parser->engine = text_matches(pattern, path) ? engine : parser->engine;
    }
    if (!parser->engine)
        fail(parser, path, "is in no engine's folder");
}

/* at|raise FUNCTIONS [of CLASSES] in FILES */
static void begin_place(struct parser *parser, char **words)
{
    bool has_classes = words[2] && !strcmp(words[2], "of");
    char **rest = words + (has_classes ? 4 : 2);
    bool is_right = text_matches("at|raise", words[0]) && rest[0] && rest[1] &&
                    !strcmp(rest[0], "in") && !rest[2];
    struct place *place = parser->place = is_right ? malloc(sizeof *place) : NULL;
    if (!place) {
        fail(parser, words[0], "should be: at|raise FUNCTIONS [of CLASSES] in FILES");
        return;
    }
    *place = (struct place){.engine = parser->engine,
                            .functions = words[1],
                            .classes = has_classes ? words[3] : NULL,
                            .files = rest[1],
                            .is_raise = !strcmp(words[0], "raise")};
    *parser->next_place = place;
    parser->next_place = &place->next;
    parser->next_line = &place->lines;
}

static char **parse_expression(char **words, struct expression *expression)
{
    expression->left = words[0];
    if (!words[0] || !words[1] || !words[2] || words[1][1] || !strchr("*/>", words[1][0]))
        return words + !!words[0];
    expression->sign = words[1][0];
    expression->right = words[2];
    return words + 3;
}

static unsigned uses_of(const struct place_line *line)
{
    switch (line->yield) {
    case YIELD_NAME:
        return 0;
    case YIELD_REFUSAL:
        return PLACE_HAS_REFUSAL;
    case YIELD_LAYER:
        return PLACE_HAS_LAYER;
    case YIELD_INPUT:
        return PLACE_HAS_INPUT |
               (!strcmp(line->name, input_part_names[PART_IS_ENCODING]) ? PLACE_HAS_ENCODER : 0);
    default:
        return PLACE_HAS_SETTINGS |
               (!strcmp(line->name, fact_names[FACT_IS_READY]) ? PLACE_HAS_READINESS : 0);
    }
}

/* [let|derived|given] NAME EXPRESSION [if|unless EXPRESSION] */
static void add_line(struct parser *parser, char **words)
{
    struct place_line line = {0};
    if (text_matches("let|derived|given", words[0]) && words[1])
        line.yield = name_index(yield_names, YIELD_COUNT, *words++);
    else if (name_index(fact_names, FACT_COUNT, words[0]) >= 0)
        line.yield = YIELD_FACT;
    else if (name_index(input_part_names, INPUT_PART_COUNT, words[0]) >= 0)
        line.yield = YIELD_INPUT;
    else if (!strcmp(words[0], yield_names[YIELD_REFUSAL]))
        line.yield = YIELD_REFUSAL;
    else if (text_matches("layer-name|layer-model", words[0]))
        line.yield = YIELD_LAYER;
    line.name = words[0];
    words = parse_expression(words + 1, &line.value);
    if (words[0] && words[1] && text_matches("if|unless", words[0])) {
        line.is_unless = words[0][0] == 'u';
        words = parse_expression(words + 1, &line.condition);
    }
    if (line.yield <= YIELD_GIVEN)
        line.setting = engine_find_observed(parser->engine, line.name, strlen(line.name));

    const char *trouble =
        !parser->place                 ? "is indented, but follows no place"
        : !line.value.left || words[0] ? "should be followed by a value, and at most one condition"
        : line.yield <= YIELD_GIVEN && (!line.setting || line.setting->type == VALUE_PATH)
            ? "is no fact, and no setting that may be observed"
            : NULL;
    struct place_line *added = trouble ? NULL : malloc(sizeof *added);
    if (!added) {
        fail(parser, line.name, trouble ? trouble : "needs more memory than there is");
        return;
    }
    *added = line;
    parser->place->uses |= uses_of(added);
    *parser->next_line = added;
    parser->next_line = &added->next;
}

struct place *places_parse(char *text, char error[ENGINE_ERROR_SIZE])
{
    struct place *first = NULL;
    struct parser parser = {.next_place = &first, .error = error};
    *error = '\0';
    for (char *line; (line = strsep(&text, "\n")); parser.line++) {
        bool is_indented = *line == ' ';
        char *words[MAX_WORDS + 3] = {0}, *rest;
        for (size_t i = 0; i < MAX_WORDS; i++)
            words[i] = strtok_r(i ? NULL : line, " \t\r", &rest);
        if (!is_indented && words[1] && !strcmp(words[0], "file"))
            begin_file(&parser, words[1]);
        else if (parser.engine && words[0] && words[0][0] != '#')
            (is_indented ? add_line : begin_place)(&parser, words);
    }
    return first; // NOLINT(clang-analyzer-unix.Malloc): all is linked from here
}

static struct {
    char *text;
    const struct place *first;
    char error[ENGINE_ERROR_SIZE];
} built_in;

static void parse_built_in(void)
{
    built_in.text = strdup(built_in_places);
    built_in.first = places_parse(built_in.text, built_in.error);
}

const struct place *places_first(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse_built_in);
    return built_in.first;
}

const char *places_mistake(void)
{
    places_first();
    return *built_in.error ? built_in.error : NULL;
}

bool place_matches(const struct place *place, const char *function, const char *class_name,
                   const char *file)
{
    return text_matches(place->functions, function) && text_matches(place->files, file) &&
           (!place->classes || (class_name && text_matches(place->classes, class_name)));
}

unsigned places_uses(const char *function, const char *class_name, const char *file)
{
    unsigned uses = 0;
    FOR_PLACES (place)
        if (!place->is_raise && place_matches(place, function, class_name, file))
            uses |= place->uses;
    return uses;
}
