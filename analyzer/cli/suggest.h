/* Guesses what was meant by a word that is no known name. */
#pragma once

#include "analyzer/base/list.h"

/* The name that `word` is most likely a slip for, or NULL. */
const char *suggest_name(const char *word, text_list names);
