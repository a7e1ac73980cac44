/* Reads the text of engine.conf files. */
#pragma once

#include "common/engines/engine.h"

enum {
    ENGINE_ERROR_SIZE = 256
};

/* `text` is any number of files, each after a line "file PATH". The engines point into it, and are
 * never freed. The first mistake is described in `error` as "PATH:LINE: ...", and its line ignored.
 */
struct engine *engine_file_parse(char *text, char error[ENGINE_ERROR_SIZE]);
