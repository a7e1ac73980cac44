/* Reads a text from left to right, and replaces the longest private thing at each place. */
#include "analyzer/privacy/scrub_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/privacy/addresses.h"
#include "analyzer/privacy/public_names.h"
#include "analyzer/privacy/rewrite.h"
#include "common/base/text.h"

#define FOLDER_ALIAS "DIR"
#define BEFORE_A_PATH " \t\n'\"=:,;([{|"

enum {
    MAX_ENCODINGS = 3, /* one within another, as in %252F */
};

/* The value of `count` hexadecimal digits, or 0. */
static unsigned long hexadecimal(const char *at, size_t count)
{
    char digits[5] = "";
    for (size_t i = 0; i < count; i++)
        if (!isxdigit((unsigned char)(digits[i] = at[i])))
            return 0;
    return strtoul(digits, NULL, 16);
}

/* Undoes the escapes of URLs and of JSON, which may stand in any part of a text. A quote or a
 * control character stays escaped. */
static const char *unescape(const char *text)
{
    struct rewrite rewrite = {.text = text};
    for (const char *at = text; (at = strpbrk(at, "%\\"));) {
        size_t length = *at == '%' ? 3 : at[1] == 'u' ? 6 : 2;
        unsigned long code = length == 3   ? hexadecimal(at + 1, 2)
                             : length == 6 ? hexadecimal(at + 2, 4)
                                           : (at[1] == '/' ? '/' : 0);
        char bytes[4] = {(char)code};
        if (length == 6 && code >= 0x80) {
            size_t last = code < 0x800 ? 1 : 2;
            bytes[0] = (char)(last == 1 ? 0xc0 | code >> 6 : 0xe0 | code >> 12);
            bytes[1] = (char)(0x80 | (code >> 6 & 0x3f));
            bytes[last] = (char)(0x80 | (code & 0x3f));
        }
        bool is_decoded = code >= ' ' && code != '"' && code != '\'' && code != '\\';
        if (is_decoded)
            rewrite_replace(&rewrite, at, length, bytes);
        at += is_decoded ? length : 1;
    }
    return rewrite_end(&rewrite);
}

/* Where in a path the reader stands. */
enum place {
    OUTSIDE,
    IN_RELATIVE_PATH,
    IN_ABSOLUTE_PATH, /* whose folders may have spaces */
    IN_KEPT_PATH,
};

/* The length of the folder's name at `at`, or 0 if the path ends with that name. */
static size_t folder_length(const char *at, enum place place)
{
    size_t length = strcspn(at, place == IN_ABSOLUTE_PATH ? "/\n\"<>|" : "/\n\"<>| ");
    return length && at[length] == '/' && !strchr(BEFORE_A_PATH, at[length - 1]) ? length : 0;
}

static bool may_keep_folder(const char *name, size_t length)
{
    size_t letters = strlen(FOLDER_ALIAS);
    return (!strncmp(name, FOLDER_ALIAS, letters) &&
            letters + strspn(name + letters, "0123456789") == length) ||
           public_is_folder(name, length);
}

static bool holds_only_public_folders(const char *name, size_t length)
{
    return text_matches("models--*", name) || text_follows(name, name + length, "-packages");
}

static struct private_name private_thing_at(const struct scrubber *scrubber, const char *text,
                                            const char *at)
{
    struct private_name name = private_name_at(scrubber->names, text, at);
    size_t address = address_length(text, at);
    if (address > name.length || (address && address == name.length && name.kind != NAME_HOST))
        return (struct private_name){address, NAME_HOST, ADDRESS_ALIAS};
    return name;
}

static const char *replace_all(struct scrubber *scrubber, const char *text, enum place place)
{
    struct rewrite rewrite = {.text = text};
    for (const char *at = text; *at;) {
        struct private_name found = private_thing_at(scrubber, text, at);
        if (found.length && found.kind == NAME_HOME) {
            place = at[found.length] == '/' ? IN_KEPT_PATH : OUTSIDE;
        } else if (*at == '/' && place == OUTSIDE) {
            bool is_absolute = at == text || strchr(BEFORE_A_PATH, at[-1]);
            place = is_absolute     ? IN_ABSOLUTE_PATH
                    : at[-1] == '~' ? IN_KEPT_PATH
                                    : IN_RELATIVE_PATH;
        } else if (*at != '/' && at > text && at[-1] == '/') {
            size_t length = folder_length(at, place);
            bool is_url_host = text_follows(text, at, "://");
            if (!length)
                place = OUTSIDE;
            else if (place == IN_KEPT_PATH || is_url_host || found.length >= length)
                ;
            else if (!may_keep_folder(at, length))
                found = (struct private_name){
                    length, .alias = format(
                                FOLDER_ALIAS "%zu",
                                numbering_of(&scrubber->folders, format("%.*s", (int)length, at)))};
            else if (holds_only_public_folders(at, length))
                place = IN_KEPT_PATH;
        }
        if (found.length)
            rewrite_replace(&rewrite, at, found.length, found.alias);
        at += found.length ? found.length : 1;
    }
    return rewrite_end(&rewrite);
}

static const char *scrub(struct scrubber *scrubber, const char *text, enum place place)
{
    const char *plain = text;
    for (int i = 0; i < MAX_ENCODINGS; i++)
        plain = unescape(plain);
    const char *result = replace_all(scrubber, plain, place);
    return result != plain ? result : plain == text ? text : replace_all(scrubber, text, place);
}

const char *scrub_text(struct scrubber *scrubber, const char *text)
{
    return scrub(scrubber, text, OUTSIDE);
}

/* A user named "intern" did not write vLLM's intern_vit.py, but a checkout may have a user's files.
 */
const char *scrub_path(struct scrubber *scrubber, const char *path)
{
    const char *inner = public_part_of(path), *name = text_base_name(path);
    bool is_public = inner ? public_is_installed(path) : public_is_file(name);
    if (!inner && (!is_public || name == path))
        return is_public ? path : scrub_text(scrubber, path);
    inner = inner ? inner : name - 1;
    const char *outer = scrub_text(scrubber, format("%.*s/", (int)(inner - path), path));
    return format("%.*s%s", (int)strlen(outer) - text_matches("*/", outer), outer,
                  is_public ? inner : scrub(scrubber, inner, IN_KEPT_PATH));
}
