/* Looks through the command's words for a model and a file of settings. */
#include "interpose/facts/model_info.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "common/model/config_file.h"
#include "common/model/model_files.h"
#include "common/settings/redact.h"
#include "interpose/facts/process_info.h"

/* Their values look like the model, and are not it. */
static const char other_models[] =
    "*draft*|-md|*spec*|*lora*|*adapter*|*tokenizer*|*served*|*vocoder*";

/* A setting in a file is taken if its value is a number or a switch, or its name is one of these.
 */
static const char worded_settings[] = "model|model-path|dtype|quantization|kv-cache-dtype";

static struct {
    const char *command;
    char *hub;
    _Atomic(char *) checkpoint_folder;
    bool has_model;
} model_info;

static void record_fact(void *prefix, const char *key, const char *value)
{
    char name[32];
    snprintf(name, sizeof name, "%s.%s", (const char *)prefix, key);
    process_info_record_fact(name, value);
}

static void try_model(const char *name)
{
    if (!model_info.has_model)
        model_info.has_model = model_files_read(name, model_info.hub, record_fact, "model");
}

static void record_setting(const char *name, const char *value)
{
    char flag[512];
    bool is_plain =
        *value && (!value[strspn(value, "0123456789.")] || text_matches("true|True", value));
    if (!is_plain && !text_matches(worded_settings, name))
        return;
    snprintf(flag, sizeof flag, "--%s=%s", name, value);
    char *safe = redact_text(flag);
    if (safe)
        process_info_record_fact("config", safe);
    free(safe);
    if (text_matches("model|model-path", name))
        try_model(value);
}

static void record_config(const char *path)
{
    struct stat status;
    size_t size;
    bool is_file =
        text_matches("*.yaml|*.yml", path) && !stat(path, &status) && S_ISREG(status.st_mode);
    char *text = is_file ? text_read_file(path, 1 << 16, &size) : NULL;
    if (text)
        config_file_parse(text, record_setting);
    free(text);
}

static void read_words(char *line, bool may_nest) // NOLINT(misc-no-recursion): one level
{
    const char *flag = "";
    for (char *word; (word = text_next_word(&line));) {
        char *equals = *word == '-' ? strchr(word, '=') : NULL;
        if (*word == '-')
            flag = word;
        if (equals) {
            *equals = '\0';
            word = equals + 1;
        } else if (*word == '-') {
            continue;
        }
        if (may_nest && text_matches("-c|-lc|-ec", flag) && strchr(word, ' '))
            read_words(word, false);
        else if (text_matches("--config", flag))
            record_config(word);
        else if (text_matches("--mmproj|-mm", flag))
            model_files_read(word, NULL, record_fact, "projector");
        else if (!text_matches(other_models, flag) && strcmp(word, ".") != 0)
            try_model(word);
        flag = "";
    }
}

/* Of a flag that is given twice, engines take the last. */
static void try_last_model(const char *command)
{
    char *copy = strdup(command), *line = copy;
    const char *last = NULL, *flag = "";
    for (const char *word; line && (word = text_next_word(&line)); flag = word)
        if (text_matches("-m|--model|--model-path", flag))
            last = word;
    if (last)
        try_model(last);
    free(copy);
}

void model_info_set_up(const char *command)
{
    model_info.command = command;
    model_info.hub = model_files_hub();
}

void model_info_see_checkpoint(const char *path)
{
    const char *blobs = strstr(path, "/blobs/");
    char *folder = strndup(path, (size_t)((blobs ? blobs : text_base_name(path) - 1) - path));
    free(atomic_exchange(&model_info.checkpoint_folder, folder));
}

void model_info_record(void)
{
    char *line = model_info.command ? strdup(model_info.command) : NULL;
    if (line) {
        try_last_model(line);
        read_words(line, true);
    }
    model_info.command = NULL;
    free(line);

    char *folder = atomic_exchange(&model_info.checkpoint_folder, NULL);
    if (folder)
        try_model(folder);
    free(folder);
}

void model_info_forget(void)
{
    memset(&model_info, 0, sizeof model_info);
}
