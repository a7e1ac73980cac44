/* Lets a dry run load a GGUF file of which only the header was downloaded. */
#pragma once

#include "analyzer/base/list.h"

/* For each word that names such a file, puts in a copy in `folder`, with a hole for its data. */
void hollow_gguf_replace(text_list command, const char *folder);
