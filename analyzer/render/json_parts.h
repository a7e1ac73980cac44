/* What the JSON outputs are built from. Each function that adds a value takes it over. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analyzer/diagnose/outlook/headroom.h"

enum {
    JSON_SCHEMA = 1
};

json_t *js_number(uint64_t value);
json_t *js_number_if(bool is_known, uint64_t value);
json_t *js_text_or_null(const char *text);
json_t *js_input(const struct pass_input *input);
json_t *js_headroom(const struct headroom *headroom);

void js_set(json_t *object, const char *key, json_t *value);
json_t *js_add_object(json_t *array);
json_t *js_add_array(json_t *object, const char *key);
void js_add_texts(json_t *object, const char *key, text_list texts);
void js_add_variables(json_t *object, text_list assignments);
void js_add_phases(json_t *object, const char *key, const uint64_t bytes[PHASE_COUNT]);

/* Frees `root`. */
void js_print(json_t *root, FILE *out);
