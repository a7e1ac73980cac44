/* Follows paths to objects. A value that cannot be had is NULL, and so is all that follows from it.
 */
#include "interpose/observe/evaluate.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "common/settings/kept_value.h"
#include "interpose/observe/lookup.h"
#include "interpose/stacks/python/tensor_shape.h"

enum {
    MAX_NAMES = 16,    /* that one place may give with `let` */
    MAX_REACHED = 256, /* by one path */
    MAX_SETTING_VALUES = 64,
    MAX_INPUT_VALUES = 4096,
    STEP_SIZE = 64,
};

struct scope {
    struct heap *heap;
    uintptr_t frame;
    struct {
        const char *name;
        uintptr_t object;
    } names[MAX_NAMES];
    size_t name_count;
};

/* The objects at the end of a path. */
struct reach {
    uintptr_t objects[MAX_REACHED];
    uint64_t count; /* may be more than it holds */
    bool is_many;   /* the path got as far as a container, and went through its members */
    bool is_partial;
};

static const char *take_step(const char *path, char step[STEP_SIZE])
{
    size_t length = strcspn(path, ".[?)");
    snprintf(step, STEP_SIZE, "%.*s", (int)length, path);
    return path + length;
}

static bool is_true(struct heap *heap, uintptr_t object)
{
    json_t *value = value_plain(heap, object);
    bool result = value_is_true(value);
    json_decref(value);
    return result;
}

static uintptr_t named(const struct scope *scope, const char *name)
{
    for (size_t i = 0; i < scope->name_count; i++)
        if (!strcmp(scope->names[i].name, name))
            return scope->names[i].object;
    return lookup_variable(scope->heap, scope->frame, name);
}

/* $NAME stands for the string or the integer that has that name. */
static uintptr_t member_by(const struct scope *scope, uintptr_t object, const char *step)
{
    if (*step != '$')
        return lookup_member(scope->heap, object, step);
    json_t *key = value_plain(scope->heap, named(scope, step + 1));
    char index[24];
    snprintf(index, sizeof index, "%lld", (long long)json_integer_value(key));
    const char *name = json_is_integer(key) ? index : json_string_value(key);
    uintptr_t member = name ? lookup_member(scope->heap, object, name) : 0;
    json_decref(key);
    return member;
}

/* .NAME goes to a member, ?NAME goes on only if that member is true, and [] to each item or key. */
// NOLINTNEXTLINE(misc-no-recursion): once for each [] in the data
static void follow(const struct scope *scope, uintptr_t object, const char *path,
                   struct reach *reach)
{
    struct heap *heap = scope->heap;
    while (object && (*path == '.' || *path == '?')) {
        char step[STEP_SIZE], sign = *path;
        path = take_step(path + 1, step);
        uintptr_t member = member_by(scope, object, step);
        object = sign == '.' ? member : is_true(heap, member) ? object : 0;
    }
    if (object && *path != '[' && reach->count++ < MAX_REACHED)
        reach->objects[reach->count - 1] = object;
    struct members members = heap_items(heap, *path == '[' ? object : 0);
    reach->is_many |= members.value_stride != 0;
    reach->is_partial |= members.count > MAX_INPUT_VALUES;
    for (uint64_t i = 0; i < members.count && i < MAX_INPUT_VALUES; i++) {
        uintptr_t value = heap_value(heap, members, i);
        follow(scope, value && members.keys ? heap_key(heap, members, i) : value, path + 2, reach);
    }
}

static void reach_by(const struct scope *scope, const char *path, struct reach *reach)
{
    char first[STEP_SIZE];
    path = take_step(path, first);
    reach->count = reach->is_many = reach->is_partial = 0;
    follow(scope, named(scope, first), path, reach);
}

/* shape() is a list, rows() its first number, and size() their product. */
static json_t *of_tensor(struct heap *heap, uintptr_t object, const char *function)
{
    struct tensor_shape shape;
    if (!tensor_shape_peek(heap, object, &shape))
        return NULL;
    json_t *sizes = json_array();
    double size = 1;
    for (size_t i = 0; i < TENSOR_MAX_RANK && shape.sizes[i]; i++) {
        json_array_append_new(sizes, json_real((double)shape.sizes[i]));
        size *= (double)shape.sizes[i];
    }
    if (text_matches("shape(*", function))
        return sizes;
    json_decref(sizes);
    return json_real(text_matches("rows(*", function) ? (double)shape.sizes[0] : size);
}

static json_t *all_of(struct heap *heap, const struct reach *reach, bool is_summed)
{
    json_t *all = json_array();
    double sum = 0;
    bool is_whole = reach->count && reach->count <= MAX_REACHED && !reach->is_partial;
    for (uint64_t i = 0; i < reach->count && i < MAX_REACHED; i++) {
        json_t *value = value_plain(heap, reach->objects[i]);
        sum += json_number_value(value);
        is_whole &= json_is_number(value);
        json_array_append_new(all, value);
    }
    if (!is_summed)
        return all;
    json_decref(all);
    return is_whole ? json_real(sum) : NULL;
}

/* With `max_values`, a container is copied whole. */
static json_t *operand(const struct scope *scope, const char *text, int max_values)
{
    if (*text == '"' || (*text >= '0' && *text <= '9'))
        return json_loads(text, JSON_DECODE_ANY, NULL);
    struct reach reach;
    reach_by(scope, strchr(text, '(') ? strchr(text, '(') + 1 : text, &reach);
    if (text_matches("count(*", text))
        return reach.is_many && !reach.is_partial ? json_integer((json_int_t)reach.count) : NULL;
    if (reach.is_many)
        return all_of(scope->heap, &reach, text_matches("sum(*", text));
    if (!reach.count)
        return NULL;
    if (text_matches("shape(*|rows(*|size(*", text))
        return of_tensor(scope->heap, reach.objects[0], text);
    return max_values ? value_whole(scope->heap, reach.objects[0], max_values)
                      : value_plain(scope->heap, reach.objects[0]);
}

static json_t *value_of(const struct scope *scope, struct expression expression, int max_values)
{
    json_t *left = operand(scope, expression.left, max_values), *result = NULL;
    if (!expression.right)
        return left;
    json_t *right = json_is_number(left) ? operand(scope, expression.right, 0) : NULL;
    double a = json_number_value(left), b = json_number_value(right);
    if (json_is_number(right) && (b != 0 || expression.sign != '/'))
        result = expression.sign == '>' ? json_boolean(a > b)
                                        : json_real(expression.sign == '*' ? a * b : a / b);
    json_decref(left);
    json_decref(right);
    return result;
}

static bool applies(const struct scope *scope, const struct place_line *line)
{
    if (!line->condition.left)
        return true;
    json_t *value = value_of(scope, line->condition, 0);
    bool result = value && value_is_true(value) != line->is_unless;
    json_decref(value);
    return result;
}

/* To be freed. A whole number has no point, so that 1.0 and 1 are one value. */
static char *text_of(const json_t *value)
{
    double number = json_number_value(value);
    char *text;
    if (json_is_string(value))
        return strdup(json_string_value(value));
    if (json_is_real(value) && number > -1e15 && number < 1e15 && number == (double)(int64_t)number)
        return asprintf(&text, "%lld", (long long)number) < 0 ? NULL : text;
    return json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_REAL_PRECISION(15));
}

/* A value of a type that the setting cannot have shows that the engine has changed. */
static json_t *as_setting(const struct engine_setting *setting, const json_t *value)
{
    bool fits = setting->type == VALUE_JSON   ? json_is_object(value)
                : setting->type == VALUE_LIST ? json_is_array(value)
                                              : json_is_number(value) || json_is_string(value);
    char *text = fits ? text_of(value) : NULL, *kept = text ? kept_value(setting, text) : NULL;
    json_t *result = kept                                    ? json_string(kept)
                     : text && setting->type != VALUE_NUMBER ? json_string(REDACTED)
                                                             : NULL;
    free(kept);
    free(text);
    return result;
}

static json_t *yield_of(const struct scope *scope, const struct place_line *line)
{
    const struct engine_setting *setting = line->setting;
    bool is_switch = setting && (line->yield == YIELD_GIVEN || setting->type == VALUE_SWITCH);
    bool is_whole =
        setting && !is_switch && (setting->type == VALUE_JSON || setting->type == VALUE_LIST);
    json_t *value = value_of(scope, line->value,
                             line->yield == YIELD_INPUT ? MAX_INPUT_VALUES
                             : is_whole                 ? MAX_SETTING_VALUES
                                                        : 0);
    if (!value || line->yield > YIELD_FACT)
        return value;
    json_t *result = NULL;
    if (is_switch) {
        result = json_string(value_is_true(value) ? "true" : "false");
    } else if (setting) {
        result = json_is_null(value) ? json_null() : as_setting(setting, value);
    } else if (json_is_boolean(value)) {
        result = json_string(json_is_true(value) ? "1" : "0");
    } else if (json_is_number(value)) {
        char *text = text_of(value);
        result = json_string(text);
        free(text);
    }
    json_decref(value);
    return result;
}

/* Of several lines for one name, the first that finds an object counts. */
static void give_name(struct scope *scope, const struct place_line *line)
{
    size_t i = 0;
    while (i < scope->name_count && strcmp(scope->names[i].name, line->name) != 0)
        i++;
    if (i == MAX_NAMES || (i < scope->name_count && scope->names[i].object))
        return;
    struct reach reach;
    reach_by(scope, line->value.left, &reach);
    scope->names[i].name = line->name;
    scope->names[i].object = reach.count && applies(scope, line) ? reach.objects[0] : 0;
    scope->name_count += i == scope->name_count;
}

void evaluate_place(struct heap *heap, const struct place *place, uintptr_t frame, unsigned yields,
                    json_t *found)
{
    struct scope scope = {heap, frame, .name_count = 0};
    for (const struct place_line *line = place->lines; line; line = line->next) {
        char key[2 * STEP_SIZE];
        snprintf(key, sizeof key, "%s=%s", yield_names[line->yield], line->name);
        const json_t *earlier = json_object_get(found, key);
        if (line->yield == YIELD_NAME)
            give_name(&scope, line);
        else if (yields >> line->yield & 1 && (!earlier || json_is_null(earlier)) &&
                 applies(&scope, line))
            json_object_set_new(found, key, yield_of(&scope, line));
    }
}
