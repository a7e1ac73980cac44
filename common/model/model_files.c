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
#include "common/model/document.h"
#include "common/model/model_config.h"

enum {
    MAX_CONFIG_BYTES = 16 << 20,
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

/* Returns NULL if it is not there, or with a note if it cannot be read. */
static json_t *read_json(const char *folder, const char *name, size_t limit, model_fact_sink *sink,
                         void *argument)
{
    char path[2 * PATH_MAX], note[256];
    struct document_trouble trouble;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    json_t *root = document_read_json(path, limit, &trouble);
    if (!root && !trouble.is_absent) {
        snprintf(note, sizeof note, "the model's %s was not read: %s", name, trouble.text);
        sink(argument, MODEL_NOTE, note);
    }
    return root;
}

static void give_listed(json_t *settings, const char *key, model_fact_sink *sink, void *argument)
{
    json_t *listed = json_is_object(settings) ? model_config_listed(settings) : NULL;
    char *text = json_dumps(listed, JSON_COMPACT);
    if (text)
        sink(argument, key, text);
    free(text);
    json_decref(listed);
}

/* transformers 5 saves the image processor's settings within the processor's, and prefers those. */
static void give_configs(const char *folder, model_fact_sink *sink, void *argument)
{
    json_t *config = read_json(folder, "config.json", MAX_CONFIG_BYTES, sink, argument);
    give_listed(config, "config", sink, argument);
    json_decref(config);

    json_t *outer = read_json(folder, "processor_config.json", MAX_CONFIG_BYTES, sink, argument);
    json_t *images = json_incref(json_object_get(outer, "image_processor"));
    if (!images)
        images = read_json(folder, "preprocessor_config.json", MAX_CONFIG_BYTES, sink, argument);
    give_listed(images, "preprocessor", sink, argument);
    json_decref(images);
    json_decref(outer);
}

static void give_bytes(uint64_t bytes, model_fact_sink *sink, void *argument)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, bytes);
    if (bytes)
        sink(argument, "bytes", text);
}

/* The index knows of shards that are not downloaded. Some folders hold each tensor in two files. */
static uint64_t checkpoint_bytes(const char *folder, model_fact_sink *sink, void *argument)
{
    static const char *const kinds[][2] = {{"model.safetensors.index.json", "model.safetensors"},
                                           {"pytorch_model.bin.index.json", "pytorch_model.bin"}};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT(kinds) && !bytes; i++) {
        json_t *index = read_json(folder, kinds[i][0], MAX_INDEX_BYTES, sink, argument);
        const json_t *total = json_object_get(json_object_get(index, "metadata"), "total_size");
        double number = json_number_value(total);
        bytes = json_is_string(total)            ? strtoull(json_string_value(total), NULL, 10)
                : number >= 1 && number < 0x1p63 ? (uint64_t)number
                                                 : size_of(folder, kinds[i][1]);
        json_decref(index);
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
    give_bytes(checkpoint_bytes(folder, sink, argument), sink, argument);
    give_configs(folder, sink, argument);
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

char *model_files_tensors(const char *header, size_t size)
{
    json_t *root = document_parse_strict_json(header, size, JSON_ALLOW_NUL);
    json_t *tensors = json_is_object(root) ? model_config_tensors(root) : NULL;
    json_decref(root);
    char *text = json_dumps(tensors, JSON_COMPACT);
    json_decref(tensors);
    return text;
}
