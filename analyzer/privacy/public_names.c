/* Lists of what may be kept. A word that is added here is no longer taken for a user or a host. */
#include "analyzer/privacy/public_names.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"
#include "common/engines/engines.h"
#include "common/labels/rules.h"

enum {
    MAX_WORD_BYTES = 64
};

/* The engines' own packages and programs come from their data. */
static const char packages[] =
    "torch|torchvision|triton|flash_attn|flashinfer|xformers|bitsandbytes|peft|timm|"
    "safetensors|ray|numpy|nvidia|uvloop|uvicorn|fastapi|starlette|anyio|IPython|ipykernel|"
    "torch_memory_saver";

static const char files[] =
    "libc.so*|libpthread*|libstdc++*|libffi*|libpython*|_ctypes.*|ld-linux*|libgomp*|libcuda*|"
    "libcublas*|libcudnn*|libcufft*|libcusolver*|libcusparse*|libnccl*|libc10*|libtorch*|"
    "python|python3|python3.*|torchrun|torch.distributed.run|sh|bash|<string>|"
    "<stdin>|<frozen *";

/* The causes look for some of these. */
static const char code_words[] =
    "forward|init|call|main|module|generate|load|model|weight|weights|vision|visual|image|video|"
    "patch|embed|embedding|merger|projector|encoder|decoder|encode|decode|transformer|attention|"
    "attn|softmax|linear|norm|rms|rotary|layer|block|mlp|moe|logits|logprobs|lm|head|sampler|cache|"
    "kv|for|causal|conditional|generation|text|language|worker|runner|run|get|compute|features|"
    "quantize|repack|process|after|loading|wrapper|lambda|input|parallel|row|column|qkv|cross|"
    "entropy|eager|flash|sdpa|allocate|step|request";

/* The diagnosis knows arguments, optimisers and kinds of layer by these: as whole names, and
 * anywhere within one. tests/share checks them against its patterns. */
static const char identifiers[] =
    "pixel_values|pixel_values_videos|input_ids|decoder_input_ids|token_ids|ids|tokens|labels|"
    "target|targets|input_features|input_values|mel|mels|waveform|clip|clips|image|images|video|"
    "videos|frames|audio|src|tgt|query|attention_mask|position_ids|hidden_states|inputs_embeds|"
    "image_grid_thw|video_grid_thw|wav|wavs|"
    "SGD|Adam|AdamW|Adam8bit|AdamW8bit|Adafactor|Adagrad|RMSprop|Lion|MHA|Sequential|float|_apply|<"
    "listcomp>|<dictcomp>|<genexpr>|__deepcopy__";

static const char *const fragments[] = {"pixel",      "pixel_values",  "image",
                                        "img",        "video",         "frames",
                                        "audio",      "wave",          "spectrogram",
                                        "input_ids",  "token_ids",     "SGD",
                                        "8bit",       "Lion",          "CausalLM",
                                        "Generation", "LMHead",        "Logits",
                                        "Loss",       "TopPSampler",   "RejectionSampler",
                                        "Linear",     "Linear4bit",    "Linear8bitLt",
                                        "Conv",       "Conv1d",        "Conv2d",
                                        "Conv3d",     "Conv1D",        "ConvTranspose",
                                        "Embed",      "RMSNorm",       "Norm2d",
                                        "Attention2", "AttentionBase", "AttnProcessor",
                                        "MultiHead",  "Block2D",       "Block3D",
                                        "Retriev",    "Rerank",        "Classifi",
                                        "Reward",     "photo",         "picture",
                                        "_mel",       "mel_",          "speech",
                                        "pcm",        "fbank",         "mfcc",
                                        "sound"};

static const char machine_words[] =
    "root|user|users|admin|nobody|ubuntu|debian|linux|gnu|localhost|localdomain|host|address|dir|"
    "hidden|home|homes|usr|local|opt|srv|var|etc|mnt|media|tmp|dev|shm|proc|bin|sbin|lib|libs|"
    "share|shared|include|site|dist|packages|python|py|so|env|envs|venv|venvs|virtualenvs|conda|"
    "miniconda|miniforge|anaconda|mamba|micromamba|pyenv|uv|versions|x86|aarch|app|apps|src|code|"
    "build|install|release|scripts|examples|test|tests|work|workspace|project|projects|scratch|"
    "data|datasets|storage|nfs|models|checkpoints|snapshots|blobs|hub|huggingface|hf|config|"
    "configs|logs|traces|vlmtrace|engine|engines|server|cuda|cudnn|cublas|nccl|gpu|cpu|llm|llama|"
    "cpp|llava|torchinductor|serve|pytorch|gguf|fp8|fp16|bf16";

/* Engines name some of their own files and functions after one. */
static const char *const families[] = {
    "qwen",    "gemma",   "llava",    "internv", "internl", "interns", "intern_", "deepseek",
    "mistral", "mixtral", "pixtral",  "mllama",  "llama4",  "phi3",    "phi4",    "glm",
    "minicpm", "molmo",   "idefics",  "smolvlm", "siglip",  "kimi",    "ovis2",   "ernie",
    "cogvlm",  "hunyuan", "nemotron", "granite", "minimax", "janus",   "gpt_oss"};

bool public_is_package(const char *name)
{
    return text_matches(packages, name) || engines_list(LIST_PACKAGES, name) ||
           engines_list(LIST_PUBLIC, name);
}

/* A checkout has the name twice. */
const char *public_part_of(const char *path)
{
    char parent[MAX_WORD_BYTES] = "", name[MAX_WORD_BYTES];
    const char *found = NULL;
    for (const char *at = strchr(path, '/'), *end; at && (end = strchr(at + 1, '/')); at = end) {
        snprintf(name, sizeof name, "%.*s", (int)(end - at - 1), at + 1);
        char both[2 * MAX_WORD_BYTES];
        snprintf(both, sizeof both, "%s/%s", parent, name);
        bool is_source = engines_list(LIST_CHECKOUTS, both);
        if (public_is_package(name) && (text_matches("*-packages", parent) ||
                                        (!found && (is_source || !strcmp(parent, name)))))
            found = at;
        if (text_matches("lib|lib64", parent) && text_matches("python3|python3.*", name) &&
            !strstr(at, "-packages/"))
            return at;
        memcpy(parent, name, sizeof parent);
    }
    return found;
}

bool public_is_installed(const char *path)
{
    const char *inner = public_part_of(path);
    return inner && (text_matches("/python3*", inner) || text_follows(path, inner, "-packages"));
}

bool public_is_file(const char *name)
{
    FOR_ENGINES (engine)
        for (const struct engine_command *known = engine->commands; known; known = known->next)
            if (text_matches(known->program, name))
                return true;
    return text_matches(files, name) || engines_list(LIST_PUBLIC, name);
}

bool public_is_code_word(const char *word, size_t length)
{
    char lower[MAX_WORD_BYTES] = "";
    return length < sizeof lower && text_matches(code_words, text_lower(lower, word, length));
}

bool public_is_identifier(const char *name)
{
    return text_matches(identifiers, name);
}

size_t public_fragment_length(const char *text)
{
    size_t longest = 0;
    for (size_t i = 0; i < COUNT(fragments); i++)
        if (*text == *fragments[i] && strlen(fragments[i]) > longest &&
            !strncmp(text, fragments[i], strlen(fragments[i])))
            longest = strlen(fragments[i]);
    return longest;
}

/* So that a path that has lost its private names still matches each rule, and shows its engine. */
static bool is_folder_of_an_engine(const char *word)
{
    char folder[MAX_WORD_BYTES + 2];
    snprintf(folder, sizeof folder, "/%s/", word);
    FOR_ENGINES (engine)
        if (engine->lists[LIST_FRAMES] && strstr(engine->lists[LIST_FRAMES], folder))
            return true;
    return strstr(rules_built_in_text(), folder);
}

bool public_is_word(const char *word, size_t length)
{
    char lower[MAX_WORD_BYTES] = "";
    if (length >= sizeof lower)
        return false;
    text_lower(lower, word, length);
    return text_matches(machine_words, lower) || text_matches(code_words, lower) ||
           public_is_package(lower) || is_folder_of_an_engine(lower);
}

static bool is_name_part(char c)
{
    return isalnum((unsigned char)c) || c & 0x80;
}

/* As "lib64", "v1" or "12". A longer number may be a user's. */
static bool is_plain_part(const char *part, size_t length)
{
    size_t letters = length;
    while (letters && isdigit((unsigned char)part[letters - 1]))
        letters--;
    return public_is_word(part, length) ||
           (length - letters <= 2 && (letters <= 1 || public_is_word(part, letters)));
}

bool public_is_folder(const char *name, size_t length)
{
    bool is_plain = true;
    for (size_t start = 0, end = 0; is_plain && start < length; start = ++end) {
        while (end < length && is_name_part(name[end]))
            end++;
        is_plain = is_plain_part(name + start, end - start);
    }
    if (is_plain || public_is_word(name, length))
        return true;
    const char *whole = format("%.*s", (int)length, name);
    return text_matches("models--*", whole) ||
           (strpbrk(whole, "0123456789") && strpbrk(whole, "-_") &&
            (public_names_a_family(whole) || strcasestr(whole, "llama")));
}

size_t public_family_length(const char *text)
{
    for (size_t i = 0; i < COUNT(families); i++)
        if (!strncasecmp(text, families[i], strlen(families[i])))
            return strlen(families[i]);
    return 0;
}

bool public_names_a_family(const char *text)
{
    for (size_t i = 0; i < COUNT(families); i++)
        if (strcasestr(text, families[i]))
            return true;
    return false;
}
