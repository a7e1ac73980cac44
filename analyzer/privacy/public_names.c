/* Knows a package by its folder's name and its parent's. */
#include "analyzer/privacy/public_names.h"

#include <string.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"

bool public_has_package(const char *name)
{
    return text_matches(
        "torch|torchvision|transformers|accelerate|vllm|sglang|sgl_kernel|lmdeploy|triton|"
        "flash_attn|flashinfer|xformers|bitsandbytes|peft|timm|safetensors|ray|numpy|nvidia|uvloop|"
        "uvicorn|fastapi|starlette|anyio|IPython|ipykernel|torch_memory_saver",
        name);
}

/* A checkout has the name twice. */
const char *public_part_of(const char *path)
{
    const char *parent = "", *found = NULL;
    for (const char *at = path; (at = strchr(at, '/')); at++) {
        const char *name = format("%.*s", (int)strcspn(at + 1, "/"), at + 1);
        if (public_has_package(name) && strchr(at + 1, '/') && !found &&
            (text_matches("*-packages", parent) || !strcmp(parent, name) ||
             text_matches("python/sglang|src/transformers", format("%s/%s", parent, name))))
            found = at;
        if (text_matches("lib|lib64", parent) && text_matches("python3*", name) &&
            !strstr(at, "-packages/"))
            return at;
        parent = name;
    }
    return found;
}
