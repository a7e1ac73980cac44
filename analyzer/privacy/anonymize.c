/* Gives each hidden name a number, and leaves it the plain words that tell what kind of code it is.
 */
#include "analyzer/privacy/anonymize.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/kept_hash.h"
#include "analyzer/privacy/public_names.h"

static const char public_files[] =
    "libc.so*|libpthread*|libstdc++*|libffi*|libpython*|_ctypes.*|ld-linux*|libgomp*|libcuda*|"
    "libcublas*|libcudnn*|libcufft*|libcusolver*|libcusparse*|libnccl*|libc10*|libtorch*|libggml*|"
    "libllama*|libmtmd*|llama-server|llama-cli|llama-mtmd-cli|ollama|vllm|lmdeploy|sglang|python|"
    "python3|python3.*|torchrun|sh|bash|<string>|<stdin>|<frozen *";
static const char public_processes[] =
    "VLLM::*|sglang::*|ray::IDLE|ray::RayWorkerWrapper|Xorg|gnome-shell|nvidia-*";
static const char public_words[] =
    "serve|api_server|bench|sglang.launch_server|vllm.entrypoints.*|torch.distributed.run|REDACTED|"
    "auto|dummy|none|true|false|on|off|half|float16|bfloat16|float32|f16|bf16|fp8*|q4_0|q8_0|awq|"
    "gptq|bitsandbytes|safetensors|gguf|triton|pytorch|turbomind|flashinfer|fa3|torch_native|ray|"
    "mp";

/* Engines name some of their own files and functions after a family of models. In lower case. */
static const char model_families[] =
    "*qwen*|*gemma*|*llava*|*internv*|*internl*|*interns*|*intern_*|*deepseek*|*mistral*|*mixtral*|"
    "*pixtral*|*mllama*|*llama4*|*phi3*|*phi4*|*glm*|*minicpm*|*molmo*|*idefics*|*smolvlm*|"
    "*siglip*|*kimi*|*ovis2*|*ernie*|*cogvlm*|*hunyuan*|*nemotron*|*granite*|*minimax*|*janus*|"
    "*gpt_oss*";

/* In lower case. The findings look for some of them. */
static const char plain_words[] =
    "forward|init|call|main|module|generate|load|model|weight|weights|vision|visual|image|video|"
    "patch|embed|embedding|merger|projector|encoder|decoder|encode|decode|transformer|attention|"
    "attn|softmax|linear|norm|rms|rotary|layer|block|mlp|moe|logits|logprobs|lm|head|sampler|cache|"
    "kv|for|causal|conditional|generation|text|language|worker|runner|run|get|compute|features|"
    "quantize|repack|process|after|loading|wrapper|lambda|input|parallel|row|column|qkv|cross|"
    "entropy|eager|flash|sdpa|allocate|step|request";

struct anonymizer {
    const struct postmortem *report;
    const char ***strings; /* by process and id */
    const char *rules;
    struct alias {
        const char *name;
        size_t number;
        UT_hash_handle hh;
    } * aliases;
};

/* Returns the same number for the same name, and sets *is_new if it is the first time. */
static size_t number_of(struct anonymizer *anonymizer, const char *name, bool *is_new)
{
    struct alias *alias;
    HASH_FIND_STR(anonymizer->aliases, name, alias);
    if (is_new)
        *is_new = !alias;
    if (!alias) {
        alias = keep_zeroed(1, sizeof *alias);
        *alias = (struct alias){format("%s", name), .number = HASH_COUNT(anonymizer->aliases) + 1};
        HASH_ADD_KEYPTR(hh, anonymizer->aliases, alias->name, strlen(name), alias);
    }
    return alias->number;
}

static const char *hide(struct anonymizer *anonymizer, const char *name)
{
    const char *suffix = text_matches("*.py|*.so|*.gguf|*.yaml", name) ? strrchr(name, '.') : "";
    return format("hidden%zu%s", number_of(anonymizer, name, NULL), suffix);
}

static char *lower_case(const char *text)
{
    return text_lower(keep(strdup(text)), text, strlen(text));
}

static bool names_a_family(const char *text)
{
    return text_matches(model_families, lower_case(text));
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

/* "AcmeVisionAttention" becomes "Hidden7VisionAttention". What is hidden keeps its place, so that
 * no rule matches the new name that did not match the old. */
static const char *hide_identifier(struct anonymizer *anonymizer, const char *name)
{
    char *result = keep_zeroed(2, strlen(name) + 32), *out = result;
    bool is_numbered = false, is_hiding = false;
    for (const char *at = name; *at;) {
        size_t length = word_length(at);
        char word[16] = "";
        if (length < sizeof word)
            text_lower(word, at, length);
        bool is_plain = length ? *word && text_matches(plain_words, word) : !!strchr("_<>", *at);
        bool is_capital = isupper((unsigned char)*at);
        length += !length;
        if (is_plain)
            out = mempcpy(out, at, length);
        else if (!is_numbered)
            out += sprintf(out, "%cidden%zu", is_capital ? 'H' : 'h',
                           number_of(anonymizer, name, NULL));
        else if (!is_hiding)
            *out++ = is_capital ? 'X' : 'x';
        is_hiding = !is_plain;
        is_numbered |= is_hiding;
        at += length;
    }
    return result;
}

/* What may be said of a file. *is_public says whether that goes for its functions too. */
static const char *hide_file(struct anonymizer *anonymizer, const char *path, bool *is_public)
{
    const char *inner = public_part_of(path), *models = inner ? strstr(inner, "/models/") : NULL;
    if (inner && !models)
        models = strstr(inner, "/processors/");
    if (inner && !models && names_a_family(inner))
        models = strchrnul(inner + 1, '/');
    *is_public = inner ? !models : !*path || text_matches(public_files, text_base_name(path));
    if (models)
        return format("/site-packages%.*s/models/%s", (int)(models - inner), inner,
                      hide(anonymizer, models));
    if (inner)
        return format("%s%s", text_matches("/python3*", inner) ? "/lib" : "/site-packages", inner);
    if (!*is_public)
        return hide(anonymizer, path);
    return strchr(path, '/') ? format("/hidden/%s", text_base_name(path)) : path;
}

static void rename_frames(struct anonymizer *anonymizer, const struct catalog *catalog,
                          const char **strings)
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
                strings[file] =
                    hide_file(anonymizer, catalog_string(catalog, file), &is_public[file]);
            is_shared[function] |= is_public[file] || frame->kind == VLMT_FRAME_PHASE;
            /* A library's frame can have one of the user's classes for its `self`. */
            is_shared[type] |=
                is_public[file] && is_named_after(catalog_string(catalog, type), strings[file]);
            const uint32_t names[] = {function, type};
            for (size_t i = 0; pass && i < COUNT(names); i++) {
                const char *name = catalog_string(catalog, names[i]);
                if (!strings[names[i]] && (!is_shared[names[i]] || names_a_family(name)))
                    strings[names[i]] = hide_identifier(anonymizer, name);
            }
        }
    }
}

static void add_rules(struct anonymizer *anonymizer, FILE *out, const struct rules *built_in,
                      const struct catalog *catalog, size_t process, const struct frame *frame)
{
    static const char *const keys[] = {"function", "class", "file"};
    const uint32_t ids[] = {frame->function, frame->class_name, frame->file};
    const char *subjects[SUBJECT_COUNT] = {0};
    for (size_t i = 0; i < COUNT(ids); i++) {
        const char *name = anonymize_string(anonymizer, process, ids[i]);
        subjects[i] = name ? name : catalog_string(catalog, ids[i]);
    }
    struct verdict now = rules_match(built_in, subjects);
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        uint8_t said = frame->verdict.said[verb];
        if (!said || said == now.said[verb])
            continue;
        const char *rule = format("%s %s", rules_verb_name(verb), rules_value_name(verb, said - 1));
        for (size_t i = 0; i < COUNT(ids); i++)
            if (*subjects[i] && !strpbrk(subjects[i], " \"'|*"))
                rule = format("%s %s=%s", rule, keys[i], subjects[i]);
        bool is_new;
        number_of(anonymizer, rule, &is_new);
        if (is_new && strchr(rule, '=') && (size_t)ftell(out) + strlen(rule) < VLMT_MAX_TEXT_BYTES)
            fprintf(out, "%s\n", rule);
    }
}

struct anonymizer *anonymizer_new(const struct postmortem *report)
{
    const struct replay *replay = report->summary->replay;
    struct anonymizer *anonymizer = keep_zeroed(1, sizeof *anonymizer);
    anonymizer->report = report;
    anonymizer->strings = keep_zeroed(replay->processes.count, sizeof *anonymizer->strings);
    FOR_EACH (process, replay->processes) {
        const struct catalog *catalog = &process->ledger->catalog;
        anonymizer->strings[process->index] = keep_zeroed(catalog->string_count, sizeof(char *));
        rename_frames(anonymizer, catalog, anonymizer->strings[process->index]);
    }

    char *rules;
    size_t size;
    FILE *out = need(open_memstream(&rules, &size));
    struct rules *built_in = need(rules_new());
    FOR_EACH (process, replay->processes) {
        const struct catalog *catalog = &process->ledger->catalog;
        for (size_t id = 1; id < catalog->frame_count; id++)
            if (catalog_frame(catalog, id)->kind != VLMT_FRAME_PHASE)
                add_rules(anonymizer, out, built_in, catalog, process->index,
                          catalog_frame(catalog, id));
    }
    rules_free(built_in);
    fclose(out);
    anonymizer->rules = keep(rules);
    return anonymizer;
}

const char *anonymizer_rules(const struct anonymizer *anonymizer)
{
    return anonymizer->rules;
}

const char *anonymize_string(const struct anonymizer *anonymizer, size_t process, uint64_t id)
{
    const struct ledger *ledger =
        anonymizer->report->summary->replay->processes.items[process].ledger;
    return id < ledger->catalog.string_count ? anonymizer->strings[process][id] : NULL;
}

static bool is_in_a_setting(const struct anonymizer *anonymizer, const char *word)
{
    FOR_EACH (setting, anonymizer->report->setup.settings)
        if (!text_matches("*model|*path|*mmproj|-m|-hf*|*lora*|*draft*|*spec*", setting->name) &&
            !strchr(setting->value, '/') && strstr(setting->value, word))
            return true;
    return false;
}

static const char *hide_word(struct anonymizer *anonymizer, const char *word)
{
    bool is_number = !word[strspn(word, "0123456789.")] && strchr(word, '.') == strrchr(word, '.');
    bool is_flag = *word == '-' && !strchr(word, '/');
    if (is_number || is_flag || text_matches(public_words, word) ||
        is_in_a_setting(anonymizer, word))
        return word;
    if (!text_matches(public_files, text_base_name(word)))
        return hide(anonymizer, word);
    return strchr(word, '/') ? format("/hidden/%s", text_base_name(word)) : word;
}

/* Quotes and brackets stay, so a command within a command still reads as one. */
static const char *hide_words(struct anonymizer *anonymizer, const char *text)
{
    static const char breaks[] = " '\"\\={}[](),;&|";
    char *result;
    size_t size;
    FILE *out = need(open_memstream(&result, &size));
    for (size_t length; *text; text += length) {
        length = strcspn(text, breaks);
        if (length)
            fputs(hide_word(anonymizer, format("%.*s", (int)length, text)), out);
        else
            fputc(text[length++], out);
    }
    fclose(out);
    return keep(result);
}

static const char *hide_process(struct anonymizer *anonymizer, const char *name)
{
    return text_matches(public_files, name) || text_matches(public_processes, name)
               ? name
               : hide(anonymizer, name);
}

/* Of a model's configuration, only the keys and these values are text. */
static const char *hide_model_types(const char *json)
{
    static const char key[] = "\"model_type\":\"";
    const char *result = "";
    for (const char *at; (at = strstr(json, key)); json = strchrnul(at + strlen(key), '"'))
        result = format("%s%.*s%s", result, (int)(at - json), json, key);
    return format("%s%s", result, json);
}

static const char *hide_fact(struct anonymizer *anonymizer, const char *fact)
{
    int key = (int)strcspn(fact, "=");
    const char *value = fact + key + !!fact[key];
    if (text_matches("package=*", fact)) {
        const char *name = format("%.*s", (int)strcspn(value, " "), value);
        return public_has_package(name) || !strcmp(name, "nvidia-driver") ||
                       text_matches(public_files, format("%s.so", name))
                   ? fact
                   : NULL;
    }
    if (text_matches("command=*|config=*", fact))
        value = hide_words(anonymizer, value);
    else if (text_matches("name=*", fact))
        value = hide_process(anonymizer, value);
    else if (text_matches("model.path=*|projector.path=*", fact))
        value = hide(anonymizer, value);
    else if (text_matches("model.config=*", fact))
        value = hide_model_types(value);
    else if (text_matches("model.gguf=*.*", fact) && !text_matches("general.*|tokenizer.*", value))
        value = format("hidden%s", strchr(value, '.'));
    return format("%.*s=%s", key, fact, value);
}

const char *anonymize_text(struct anonymizer *anonymizer, enum vlmt_record_type type,
                           const char *text)
{
    switch (type) {
    case VLMT_INFO:
        return hide_fact(anonymizer, text);
    case VLMT_MARK:
        return hide(anonymizer, text);
    case VLMT_NEIGHBOUR:
        return *text ? hide_process(anonymizer, text) : text;
    case VLMT_NOTE:
        return strchr(text, '/') ? "a note that names a file was removed" : text;
    default:
        return NULL;
    }
}
