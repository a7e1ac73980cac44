/* Thin layers over jansson. */
#include "analyzer/render/json_parts.h"

#include <string.h>

/* A request of SIZE_MAX is a real thing to find in a trace, but not a JSON integer to jansson. */
json_t *js_number(uint64_t value)
{
    return value > INT64_MAX ? json_real((double)value) : json_integer((json_int_t)value);
}

json_t *js_number_if(bool is_known, uint64_t value)
{
    return is_known ? js_number(value) : json_null();
}

json_t *js_text_or_null(const char *text)
{
    return *text ? json_string(text) : json_null();
}

void js_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, need(value));
}

void js_print(json_t *root, FILE *out)
{
    json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    json_decref(root);
}

json_t *js_add_object(json_t *array)
{
    json_t *object = need(json_object());
    json_array_append_new(array, object);
    return object;
}

json_t *js_add_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    js_set(object, key, array);
    return array;
}

void js_add_texts(json_t *object, const char *key, text_list texts)
{
    json_t *array = js_add_array(object, key);
    FOR_EACH (text, texts)
        json_array_append_new(array, json_string(*text));
}

void js_add_variables(json_t *object, text_list assignments)
{
    json_t *variables = json_object();
    FOR_EACH (variable, assignments) {
        int length = (int)strcspn(*variable, "=");
        js_set(variables, format("%.*s", length, *variable), json_string(*variable + length + 1));
    }
    js_set(object, "env", variables);
}

void js_add_phases(json_t *object, const char *key, const uint64_t bytes[PHASE_COUNT])
{
    json_t *phases = json_object();
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        js_set(phases, phase_names[phase], js_number(bytes[phase]));
    js_set(object, key, phases);
}

json_t *js_input(const struct pass_input *input)
{
    if (input->kind == INPUT_UNKNOWN)
        return json_null();
    json_t *ids = input->request_ids.count ? need(json_array()) : json_null();
    FOR_EACH (id, input->request_ids)
        json_array_append_new(ids, json_string(*id));
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "kind",
                     input_kind_names[input->kind], "items",
                     js_number_if(input->items, input->items), "patches",
                     js_number_if(input->patches, input->patches), "tokens",
                     js_number_if(input->tokens, input->tokens), "width",
                     js_number_if(input->width, input->width), "height",
                     js_number_if(input->height, input->height), "frames",
                     js_number_if(input->frames, input->frames), "request_ids", ids);
}

json_t *js_headroom(const struct headroom *headroom)
{
    static const char *const limits[] = {[LIMITED_BY_MEMORY] = "memory",
                                         [LIMITED_BY_ENGINE] = "engine",
                                         [LIMITED_BY_EVIDENCE] = "evidence"};
    if (!headroom->gpu)
        return json_null();
    json_t *object = need(json_object()), *cap = headroom->cap.text ? json_object() : json_null();
    js_set(object, "bytes", js_number(headroom->bytes));
    js_set(object, "least_bytes", js_number(headroom->least_bytes));
    js_set(object, "largest", js_input(&headroom->largest));
    js_set(object, "limit", js_text_or_null(headroom->largest.kind ? limits[headroom->limit] : ""));
    js_set(object, "admitted_pixels",
           js_number_if(headroom->admitted_pixels, headroom->admitted_pixels));
    if (headroom->cap.text) {
        js_set(cap, "text", json_string(headroom->cap.text));
        js_add_texts(cap, "args", headroom->cap.args);
        js_add_variables(cap, headroom->cap.env);
    }
    js_set(object, "cap", cap);
    return object;
}
