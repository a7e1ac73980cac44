/* Knows an object by its type's flags, or by the name of a type that is written in C. */
#include "interpose/observe/values.h"

#include "interpose/observe/lookup.h"

enum {
    TEXT_SIZE = 128,
    DTYPE_NAME = 17, /* in a torch.dtype, after a byte for its kind */
    MAX_DEPTH = 4,
};

static json_t *integer_of(struct heap *heap, uintptr_t object)
{
    int64_t head = (int64_t)heap_word(heap, object, OBJECT_SIZE);
    bool is_tagged = heap_interpreter(heap)->layout.minor >= 12;
    bool is_negative = is_tagged ? (head & 3) == 2 : head < 0;
    uint64_t count = is_tagged     ? (uint64_t)head >> 3
                     : is_negative ? -(uint64_t)head
                                   : (uint64_t)head;
    uint32_t digits[2] = {0};
    if (count > 2)
        return json_object();
    heap_read(heap, object, INTEGER_DIGITS, digits, count * sizeof *digits);
    json_int_t size = (json_int_t)digits[1] << 30 | digits[0];
    return json_integer(is_negative ? -size : size);
}

static json_t *string_of(struct heap *heap, uintptr_t object)
{
    char text[TEXT_SIZE + sizeof "..."];
    if (!heap_string(heap, object, text, TEXT_SIZE))
        memcpy(text + strlen(text), "...", sizeof "...");
    return json_string_nocheck(text);
}

static bool is_container(uint64_t flags)
{
    return flags & (TYPE_IS_DICTIONARY | TYPE_IS_LIST | TYPE_IS_TUPLE);
}

json_t *value_plain(struct heap *heap, uintptr_t object)
{
    char name[32] = "";
    uint64_t flags = heap_flags(heap, object);
    if (!(uint32_t)heap_word(heap, object, OBJECT_REFERENCES)) /* it has been freed */
        return NULL;
    if (!(flags & TYPE_IS_ON_HEAP))
        heap_c_string(heap, heap_word(heap, heap_word(heap, object, OBJECT_TYPE), TYPE_NAME), name,
                      sizeof name);
    if (!strcmp(name, "NoneType"))
        return json_null();
    if (!strcmp(name, "torch.dtype"))
        return json_string_nocheck(heap_c_string(heap, object + DTYPE_NAME, name, sizeof name));
    if (!strcmp(name, "float")) {
        double number;
        heap_read(heap, object, FLOAT_VALUE, &number, sizeof number);
        return json_real(number);
    }
    if (flags & TYPE_IS_INTEGER) {
        json_t *integer = integer_of(heap, object);
        if (strcmp(name, "bool") != 0)
            return integer;
        bool is_true = json_integer_value(integer);
        json_decref(integer);
        return json_boolean(is_true);
    }
    if (flags & TYPE_IS_STRING)
        return string_of(heap, object);
    if (is_container(flags))
        return heap_word(heap, object, OBJECT_SIZE) ? json_object() : json_array();
    uintptr_t member = lookup_member(heap, object, "_name_");
    return heap_flags(heap, member) & TYPE_IS_STRING ? string_of(heap, member) : json_object();
}

// NOLINTNEXTLINE(misc-no-recursion): bounded
static json_t *copy(struct heap *heap, uintptr_t object, int depth, int *values_left)
{
    json_t *whole = value_plain(heap, object);
    if (whole && !json_is_object(whole) && !json_is_array(whole))
        return whole;
    json_decref(whole);
    bool is_instance = !is_container(heap_flags(heap, object));
    struct members members = (is_instance ? heap_attributes : heap_items)(heap, object);
    if (!whole || depth == MAX_DEPTH || (is_instance && !members.count))
        return json_string("?");
    whole = members.keys ? json_object() : json_array();
    for (uint64_t i = 0; i < members.count && --*values_left >= 0; i++) {
        uintptr_t member = heap_value(heap, members, i);
        json_t *value = member ? copy(heap, member, depth + 1, values_left) : NULL;
        json_t *key = value_plain(heap, heap_key(heap, members, i));
        const char *name = json_is_string(key) ? json_string_value(key) : "?";
        if (!members.keys)
            json_array_append(whole, value);
        else if (!is_instance ||
                 (!json_is_null(value) && member != lookup_in_class(heap, object, name)))
            json_object_set_nocheck(whole, name, value);
        json_decref(key);
        json_decref(value);
    }
    return whole;
}

json_t *value_whole(struct heap *heap, uintptr_t object, int max_values)
{
    json_t *whole = object ? copy(heap, object, 0, &max_values) : NULL;
    if (max_values >= 0)
        return whole;
    json_decref(whole);
    return NULL;
}

bool value_is_true(const json_t *value)
{
    return json_is_true(value) || json_is_object(value) || json_array_size(value) ||
           json_string_length(value) || json_number_value(value) != 0;
}
