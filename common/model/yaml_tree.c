/* libyaml parses, and leaves types, aliases and merges to its caller. */
#include "common/model/yaml_tree.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "common/base/text.h"

enum {
    MAX_DEPTH = 32,
    MAX_NODES = 100000,
    MAX_TEXT_BYTES = 8 << 20,
    MAX_NUMBER_BYTES = 64
};

/* How large a value is, with each alias counted as what it stands for. */
struct extent {
    json_int_t nodes, text_bytes, depth;
};

struct builder {
    yaml_parser_t parser;
    json_t *anchors; /* by name: the value, and its extent */
    struct extent total;
    const char *problem;
    size_t line;
};

static json_t *fail(struct builder *builder, const char *problem)
{
    builder->problem = builder->problem ? builder->problem : problem;
    return NULL;
}

static bool next_event(struct builder *builder, yaml_event_t *event)
{
    const yaml_parser_t *parser = &builder->parser;
    bool has_event = yaml_parser_parse(&builder->parser, event);
    builder->line = has_event ? event->start_mark.line : parser->problem_mark.line;
    if (!has_event)
        fail(builder, parser->problem ? parser->problem : "out of memory");
    return has_event;
}

/* YAML 1.1's: 8_192, 0x2000, 020000, and 0.5 or 5.0e-1 but not 5e-1. Otherwise NULL. */
static json_t *number_in(const char *text)
{
    char digits[MAX_NUMBER_BYTES] = "", *end = digits;
    const char *first = text + (*text == '-' || *text == '+');
    if (strlen(text) >= sizeof digits || !*first || !strchr("0123456789.", *first))
        return NULL;
    for (const char *at = text; (*end = *at); at++)
        end += *at != '_';
    errno = 0;
    long long whole = strtoll(digits, &end, 0);
    if (!*end)
        return errno ? NULL : json_integer(whole);

    const char *exponent = strpbrk(digits, "eE");
    if (!strchr(digits, '.') || strpbrk(digits, "xX") || (exponent && !strpbrk(exponent, "+-")))
        return NULL;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* the program may have set another */
    if (!plain)
        return NULL;
    double real = strtod_l(digits, &end, plain);
    freelocale(plain);
    return *end ? NULL : json_real(real);
}

static json_t *scalar_of(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    bool is_typed = tag ? text_matches("*:int|*:float|*:bool|*:null", tag)
                        : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (is_typed && text_matches("|~|null|Null|NULL", text))
        return json_null();
    if (is_typed && text_matches("true|True|TRUE|yes|Yes|YES|on|On|ON", text))
        return json_true();
    if (is_typed && text_matches("false|False|FALSE|no|No|NO|off|Off|OFF", text))
        return json_false();
    json_t *number = is_typed ? number_in(text) : NULL;
    return number ? number : json_stringn(text, event->data.scalar.length);
}

/* A mapping's own keys prevail over those that `<<` brings, and an earlier source over a later. */
static void merge(struct builder *builder, json_t *object, json_t *sources)
{
    size_t count = json_is_array(sources) ? json_array_size(sources) : 1;
    for (size_t i = 0; i < count; i++)
        if (json_object_update_missing(object, json_is_array(sources) ? json_array_get(sources, i)
                                                                      : sources))
            fail(builder, "expected a mapping to merge");
}

static void add_pair(struct builder *builder, json_t *object, json_t *key, json_t *value)
{
    char *spelt = json_is_string(key) ? NULL : json_dumps(key, JSON_ENCODE_ANY);
    const char *name = spelt ? spelt : json_string_value(key);
    if (json_is_object(key) || json_is_array(key))
        fail(builder, "found a key that is a list or a mapping");
    else if (name && !strcmp(name, "<<"))
        merge(builder, object, value);
    else if (json_object_set(object, name, value))
        fail(builder, "out of memory");
    free(spelt);
}

static json_t *build(struct builder *builder, const yaml_event_t *event, int depth);

/* Fills an array or an object with all up to the event that ends it. */
static json_t *fill(struct builder *builder, json_t *container,
                    int depth) // NOLINT(misc-no-recursion)
{
    json_t *key = NULL;
    yaml_event_t event;
    while (!builder->problem && next_event(builder, &event)) {
        bool is_end = event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        json_t *value = is_end ? NULL : build(builder, &event, depth + 1);
        yaml_event_delete(&event);
        if (!value)
            break;
        if (json_is_array(container)) {
            if (json_array_append_new(container, value))
                fail(builder, "out of memory");
        } else if (!key) {
            key = value;
        } else {
            add_pair(builder, container, key, value);
            json_decref(value);
            json_decref(key);
            key = NULL;
        }
    }
    json_decref(key);
    return container;
}

static bool grow(struct builder *builder, struct extent more, int depth)
{
    struct extent *total = &builder->total;
    total->nodes += more.nodes;
    total->text_bytes += more.text_bytes;
    if (depth + more.depth > total->depth)
        total->depth = depth + more.depth;
    if (total->depth > MAX_DEPTH)
        fail(builder, "nested too deeply");
    if (total->nodes > MAX_NODES || total->text_bytes > MAX_TEXT_BYTES)
        fail(builder, "too many values");
    return !builder->problem;
}

static json_t *alias_of(struct builder *builder, const char *name, int depth)
{
    json_t *value;
    struct extent extent;
    if (json_unpack(json_object_get(builder->anchors, name), "[oIII]", &value, &extent.nodes,
                    &extent.text_bytes, &extent.depth))
        return fail(builder, "found undefined alias");
    return grow(builder, extent, depth) ? json_incref(value) : NULL;
}

/* The value that `event` begins. Returns NULL only with a problem. */
static json_t *build(struct builder *builder, const yaml_event_t *event,
                     int depth) // NOLINT(misc-no-recursion)
{
    if (event->type == YAML_ALIAS_EVENT)
        return alias_of(builder, (const char *)event->data.alias.anchor, depth);

    bool is_scalar = event->type == YAML_SCALAR_EVENT;
    bool is_sequence = event->type == YAML_SEQUENCE_START_EVENT;
    struct extent before = builder->total, *total = &builder->total;
    total->depth = depth;
    if (!grow(builder, (struct extent){1, is_scalar ? (json_int_t)event->data.scalar.length : 0, 0},
              depth))
        return NULL;
    json_t *value = is_scalar ? scalar_of(event)
                              : fill(builder, is_sequence ? json_array() : json_object(), depth);
    const yaml_char_t *anchor = is_scalar     ? event->data.scalar.anchor
                                : is_sequence ? event->data.sequence_start.anchor
                                              : event->data.mapping_start.anchor;
    if (anchor)
        json_object_set_new(builder->anchors, (const char *)anchor,
                            json_pack("[OIII]", value, total->nodes - before.nodes,
                                      total->text_bytes - before.text_bytes, total->depth - depth));
    if (before.depth > total->depth)
        total->depth = before.depth;
    return value ? value : fail(builder, "out of memory");
}

json_t *yaml_tree_parse(const char *text, size_t size, char *trouble, size_t trouble_size)
{
    struct builder builder = {.anchors = json_object()};
    json_t *root = NULL;
    if (yaml_parser_initialize(&builder.parser))
        yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, size);
    else
        fail(&builder, "out of memory");
    yaml_event_t event;
    for (bool is_end = false; !is_end && !builder.problem && next_event(&builder, &event);) {
        is_end = event.type == YAML_STREAM_END_EVENT;
        if (event.type == YAML_DOCUMENT_START_EVENT && root)
            fail(&builder, "found a second document");
        else if (!is_end && event.type != YAML_STREAM_START_EVENT &&
                 event.type != YAML_DOCUMENT_START_EVENT && event.type != YAML_DOCUMENT_END_EVENT)
            root = build(&builder, &event, 0);
        yaml_event_delete(&event);
    }
    if (builder.parser.error == YAML_READER_ERROR) /* which has no line */
        snprintf(trouble, trouble_size, "%s, at byte %zu", builder.problem,
                 builder.parser.problem_offset + 1);
    else if (builder.problem)
        snprintf(trouble, trouble_size, "%s, at line %zu", builder.problem, builder.line + 1);
    yaml_parser_delete(&builder.parser);
    json_decref(builder.anchors);
    if (!builder.problem)
        return root ? root : json_null();
    json_decref(root);
    return NULL;
}
