/* Gives each hidden name a number, and leaves it the plain words that tell what kind of code it is.
 */
#include "analyzer/privacy/anonymize.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/amounts.h"
#include "analyzer/base/arena.h"
#include "analyzer/privacy/public_names.h"
#include "common/base/text.h"
#include "common/engines/engines.h"

static const char public_processes[] = "ray::IDLE|ray::RayWorkerWrapper|Xorg|gnome-shell|nvidia-*";

const char *anonymize_name(struct numbering *hidden, const char *name)
{
    const char *suffix = text_matches("*.py|*.so|*.gguf|*.yaml", name) ? strrchr(name, '.') : "";
    return format("hidden%zu%s", numbering_of(hidden, name), suffix);
}

const char *anonymize_path(struct numbering *hidden, const char *path)
{
    if (*path && !public_is_file(text_base_name(path)))
        return anonymize_name(hidden, path);
    return strchr(path, '/') ? format("/hidden/%s", text_base_name(path)) : path;
}

static char *lower_case(const char *text)
{
    return text_lower(keep(strdup(text)), text, strlen(text));
}

/* As GPUModelRunner in gpu_model_runner.py: such a class tells no more than its file does. */
static bool is_named_after(const char *class_name, const char *file)
{
    char *stem = lower_case(text_base_name(file)), *out = stem;
    for (const char *at = stem; *at; at++)
        if (*at != '_')
            *out++ = *at;
    *out = '\0';
    return strstr(stem, lower_case(class_name));
}

/* A word ends where the case changes: "RMSNorm" is two. */
static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isupper((unsigned char)text[length]))
        length++;
    if (length > 1)
        return length - !!islower((unsigned char)text[length]);
    while (islower((unsigned char)text[length]))
        length++;
    return length;
}

/* By character, whether it is in a plain word or a telling fragment. */
static bool *plain_parts_of(const char *name)
{
    bool *is_plain = keep_zeroed(strlen(name) + 1, sizeof *is_plain);
    for (size_t at = 0, length; name[at]; at += length + !length) {
        length = word_length(name + at);
        if (length ? public_is_code_word(name + at, length) : !!strchr("_<>", name[at]))
            memset(is_plain + at, true, length + !length);
    }
    for (size_t at = 0; name[at]; at++)
        memset(is_plain + at, true, public_fragment_length(name + at));
    return is_plain;
}

/* What is hidden keeps its place, so that no rule matches the new name that did not match the old.
 */
const char *anonymize_identifier(struct numbering *hidden, const char *name)
{
    if (public_is_identifier(name))
        return name;
    const bool *is_plain = plain_parts_of(name);
    char *result = keep_zeroed(1, strlen(name) + 32), *out = result;
    bool is_numbered = false;
    for (size_t at = 0; name[at]; at++) {
        bool is_capital = isupper((unsigned char)name[at]);
        if (is_plain[at])
            *out++ = name[at];
        else if (!is_numbered)
            out += sprintf(out, "%cidden%zu", is_capital ? 'H' : 'h', numbering_of(hidden, name));
        else if (is_plain[at - 1])
            *out++ = is_capital ? 'X' : 'x';
        is_numbered |= !is_plain[at];
    }
    return result;
}

/* What may be said of a file. *is_public says whether that goes for its functions too. */
static const char *hide_file(struct numbering *hidden, const char *path, bool *is_public)
{
    const char *inner = public_part_of(path), *models = inner ? strstr(inner, "/models/") : NULL;
    if (inner && !models)
        models = strstr(inner, "/processors/");
    if (inner && !models && public_names_a_family(inner))
        models = strchrnul(inner + 1, '/');
    bool is_known = !*path || public_is_file(text_base_name(path));
    *is_public = inner ? !models : is_known && !text_matches("<string>|<stdin>", path);
    if (models)
        return format("/site-packages%.*s/models/%s", (int)(models - inner), inner,
                      anonymize_name(hidden, models));
    if (inner)
        return format("%s%s", text_matches("/python3*", inner) ? "/lib" : "/site-packages", inner);
    return anonymize_path(hidden, path);
}

void anonymize_frames(struct numbering *hidden, const struct catalog *catalog, const char **strings)
{
    bool *is_public = keep_zeroed(catalog->string_count, sizeof *is_public);
    bool *is_shared = keep_zeroed(catalog->string_count, sizeof *is_shared);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t id = 1; id < catalog->frame_count; id++) {
            const struct frame *frame = catalog_frame(catalog, id);
            uint32_t file = frame->file, function = frame->function, type = frame->class_name;
            if (larger(file, larger(function, type)) >= catalog->string_count)
                continue;
            if (!strings[file])
                strings[file] = hide_file(hidden, catalog_string(catalog, file), &is_public[file]);
            is_shared[function] |= is_public[file] || frame->kind == VLMT_FRAME_PHASE;
            /* A library's frame can have one of the user's classes for its `self`. */
            is_shared[type] |=
                is_public[file] && is_named_after(catalog_string(catalog, type), strings[file]);
            const uint32_t names[] = {function, type};
            for (size_t i = 0; pass && i < COUNT(names); i++) {
                const char *name = catalog_string(catalog, names[i]);
                if (!strings[names[i]])
                    strings[names[i]] = is_shared[names[i]] && !public_names_a_family(name)
                                            ? name
                                            : anonymize_identifier(hidden, name);
            }
        }
    }
}

const char *anonymize_process(struct numbering *hidden, const char *name)
{
    FOR_ENGINES (engine)
        if (engine_lists(engine, LIST_WORKERS, name))
            return name;
    return !*name || public_is_file(name) || text_matches(public_processes, name)
               ? name
               : anonymize_name(hidden, name);
}

const char *anonymize_fact(struct numbering *hidden, const char *key, const char *value)
{
    if (text_matches("package", key)) {
        const char *name = format("%.*s", (int)strcspn(value, " "), value);
        bool is_public = public_is_package(name) || !strcmp(name, "nvidia-driver") ||
                         public_is_file(format("%s.so", name));
        return is_public ? value : NULL;
    }
    if (text_matches("name", key))
        return anonymize_process(hidden, value);
    if (text_matches("*.path", key))
        return anonymize_name(hidden, value);
    if (text_matches("model.gguf", key) && strchr(value, '.') &&
        !text_matches("general.*|tokenizer.*", value))
        return format("hidden%s", strchr(value, '.'));
    return value;
}
