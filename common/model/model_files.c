/* Finds a model's folder or file, and gathers its facts. */
#include "common/model/model_files.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"

enum {
    MAX_CONFIG_BYTES = 1 << 20,
    MAX_INDEX_BYTES = 32 << 20,
    MAX_SHARDS = 1000
};

/* 0 unless it is a regular file, which also keeps a reader from opening a pipe. */
static uint64_t size_of(const char *folder, const char *name)
{
    char path[2 * PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s%s%s", folder, *name ? "/" : "", name);
    return !stat(path, &status) && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
}

static char *read_in(const char *folder, const char *name, size_t limit)
{
    char path[2 * PATH_MAX];
    size_t size;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return size_of(folder, name) ? text_read_file(path, limit, &size) : NULL;
}

/* Drops white space, and empties each string that is neither a key nor the name of a type. */
static void strip_json(char *json)
{
    char *out = json;
    bool is_type = false;
    for (char *in = json; *in; in++) {
        if (*in != '"') {
            if (!strchr(" \t\r\n", *in))
                *out++ = *in;
            continue;
        }
        char *end = in + 1;
        while (*end && *end != '"')
            end += 1 + (*end == '\\' && end[1]);
        if (!*end)
            break;
        bool is_key = end[1 + strspn(end + 1, " \t\r\n")] == ':';
        size_t length = is_key || is_type ? (size_t)(end - in) : 1;
        *end = '\0';
        is_type = is_key && text_matches("model_type|dtype|torch_dtype|quant_method", in + 1);
        out = (char *)memmove(out, in, length) + length;
        *out++ = '"';
        in = end;
    }
    *out = '\0';
}

static void give_json(const char *folder, const char *name, const char *key, model_fact_sink *sink,
                      void *argument)
{
    char *json = read_in(folder, name, MAX_CONFIG_BYTES);
    if (json) {
        strip_json(json);
        sink(argument, key, json);
    }
    free(json);
}

static void give_bytes(uint64_t bytes, model_fact_sink *sink, void *argument)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, bytes);
    if (bytes)
        sink(argument, "bytes", text);
}

/* The index knows of shards that are not downloaded. Some folders hold each tensor in two files. */
static uint64_t checkpoint_bytes(const char *folder)
{
    static const char *const kinds[][2] = {{"model.safetensors.index.json", "model.safetensors"},
                                           {"pytorch_model.bin.index.json", "pytorch_model.bin"}};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT(kinds) && !bytes; i++) {
        char *index = read_in(folder, kinds[i][0], MAX_INDEX_BYTES);
        const char *total = index ? strstr(index, "\"total_size\"") : NULL;
        bytes = total ? strtoull(total + strcspn(total, "0123456789,}"), NULL, 10)
                      : size_of(folder, kinds[i][1]);
        free(index);
    }
    if (bytes)
        return bytes;
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (text_matches("model-*.safetensors", entry->d_name))
            bytes += size_of(folder, entry->d_name);
    if (entries)
        closedir(entries);
    return bytes;
}

static bool read_folder(const char *folder, model_fact_sink *sink, void *argument)
{
    if (!size_of(folder, "config.json") && !size_of(folder, "model.safetensors.index.json"))
        return false;
    sink(argument, "path", folder);
    give_bytes(checkpoint_bytes(folder), sink, argument);
    give_json(folder, "config.json", "config", sink, argument);
    give_json(folder, "preprocessor_config.json", "preprocessor", sink, argument);
    return true;
}

static bool read_gguf(const char *path, model_fact_sink *sink, void *argument)
{
    uint64_t bytes = size_of(path, "");
    if (!bytes || !gguf_read(path, sink, argument))
        return false;
    const char *first = strstr(text_base_name(path), "-00001-of-");
    for (int shard = 2; first && shard <= MAX_SHARDS; shard++) {
        char next[PATH_MAX];
        snprintf(next, sizeof next, "%.*s-%05d%s", (int)(first - path), path, shard,
                 first + strlen("-00001"));
        uint64_t more = size_of(next, "");
        if (!more)
            break;
        bytes += more;
    }
    sink(argument, "path", path);
    give_bytes(bytes, sink, argument);
    return true;
}

/* `repository` is a models--ORG--NAME folder of the cache. */
static bool read_cached(const char *repository, model_fact_sink *sink, void *argument)
{
    char *revision = read_in(repository, "refs/main", 128), folder[PATH_MAX + 160];
    if (!revision)
        return false;
    snprintf(folder, sizeof folder, "%s/snapshots/%.*s", repository,
             (int)strcspn(revision, " \r\n"), revision);
    free(revision);
    return read_folder(folder, sink, argument);
}

bool model_files_read(const char *name, const char *hub, model_fact_sink *sink, void *argument)
{
    if (read_folder(name, sink, argument) || read_gguf(name, sink, argument) ||
        read_cached(name, sink, argument))
        return true;
    const char *slash = strchr(name, '/');
    if (!hub || !slash || slash == name || strchr(slash + 1, '/'))
        return false;
    char repository[PATH_MAX];
    snprintf(repository, sizeof repository, "%s/models--%.*s--%s", hub, (int)(slash - name), name,
             slash + 1);
    return read_cached(repository, sink, argument);
}

char *model_files_hub(void)
{
    static const char *const places[][2] = {{"HF_HUB_CACHE", ""},
                                            {"HUGGINGFACE_HUB_CACHE", ""},
                                            {"HF_HOME", "/hub"},
                                            {"XDG_CACHE_HOME", "/huggingface/hub"},
                                            {"HOME", "/.cache/huggingface/hub"}};
    for (size_t i = 0; i < COUNT(places); i++) {
        const char *root = getenv(places[i][0]);
        char *path;
        if (root && *root)
            return asprintf(&path, "%s%s", root, places[i][1]) < 0 ? NULL : path;
    }
    return NULL;
}

void model_files_blank_metadata(char *header)
{
    char *next = strstr(header, "\"__metadata__\"");
    next = next ? next + strspn(next, "\"_metad: \t\r\n") : NULL;
    if (!next || *next++ != '{')
        return;
    for (bool is_quoted = false; *next && (is_quoted || *next != '}'); *next++ = ' ') {
        if (*next == '\\' && next[1])
            *next++ = ' ';
        else if (*next == '"')
            is_quoted = !is_quoted;
    }
}
