/* The names that tell nothing of whoever uses them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool public_is_package(const char *name);

/* The part of a path from such a package's folder on, or from Python's own library; or NULL. */
const char *public_part_of(const char *path);

/* Whether it has such a part, and is not a checkout's. */
bool public_is_installed(const char *path);

/* A well-known program, module or library, by its base name. */
bool public_is_file(const char *name);

/* A word of a function's or a class's name that tells what kind of code it is, such as "vision". */
bool public_is_code_word(const char *word, size_t length);

/* The whole of a name that many programs have, such as "labels" or "AdamW". */
bool public_is_identifier(const char *name);

/* The length of a telling part of a name, such as "pixel", at the start of `text`; or 0. */
size_t public_fragment_length(const char *text);

/* In any case: such a word, a package, or one that many machines have for a folder, a user or a
 * host, such as "root". */
bool public_is_word(const char *word, size_t length);

/* Whether a folder's name is made of such words and small numbers, or is a model's. */
bool public_is_folder(const char *name, size_t length);

/* The length of the name of a family of models at the start of `text`, or 0. */
size_t public_family_length(const char *text);
bool public_names_a_family(const char *text);
