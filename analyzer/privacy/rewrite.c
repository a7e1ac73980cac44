/* Copies a text only from its first change on. */
#include "analyzer/privacy/rewrite.h"

#include <string.h>

#include "analyzer/base/arena.h"

void rewrite_replace(struct rewrite *rewrite, const char *at, size_t length, const char *with)
{
    if (strlen(with) == length && !memcmp(at, with, length))
        return;
    if (!rewrite->out)
        rewrite->out = need(open_memstream(&rewrite->result, &rewrite->size));
    size_t offset = (size_t)(at - rewrite->text);
    fwrite(rewrite->text + rewrite->copied_bytes, 1, offset - rewrite->copied_bytes, rewrite->out);
    fputs(with, rewrite->out);
    rewrite->copied_bytes = offset + length;
}

const char *rewrite_end(struct rewrite *rewrite)
{
    if (!rewrite->out)
        return rewrite->text;
    fputs(rewrite->text + rewrite->copied_bytes, rewrite->out);
    if (ferror(rewrite->out) | fclose(rewrite->out))
        need(NULL);
    return keep(rewrite->result);
}
