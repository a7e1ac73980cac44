/* A toy vision-language server for `make demo`. It computes nothing, but takes memory as a real one
 * does: weights, a profile run, a KV cache in what is left, and then requests, until one has an
 * image larger than the profile allowed for. */
#include <stdio.h>
#include <stdlib.h>

#include "sim_cuda.h"
#include "vlmtrace.h"

#define MIB ((size_t)1 << 20)

enum {
    VISION_LAYERS = 32,
    LLM_LAYERS = 28,
    PATCH_PIXELS = 14,
    HEADS = 16,
    WIDTH = 1280
};

static void *allocate(size_t bytes)
{
    void *address;
    if (cudaMalloc(&address, bytes) != cudaSuccess) {
        fprintf(stderr, "toy_server: CUDA out of memory\n");
        exit(1);
    }
    return address;
}

static void load_vision_tower(void)
{
    for (int layer = 0; layer < VISION_LAYERS; layer++)
        allocate(40 * MIB);
}

static void load_language_model(void)
{
    for (int layer = 0; layer < LLM_LAYERS; layer++)
        allocate(520 * MIB);
}

static void load(void)
{
    load_vision_tower();
    load_language_model();
}

static void vision_attention(size_t patches)
{
    cudaFree(allocate(HEADS * patches * patches * 2));
}

static void run_vision_tower(size_t patches)
{
    void *hidden = allocate(patches * WIDTH * 2 * 12);
    for (int layer = 0; layer < VISION_LAYERS; layer++)
        vision_attention(patches);
    cudaFree(hidden);
}

static void run_language_model(size_t tokens)
{
    for (int layer = 0; layer < LLM_LAYERS; layer++)
        cudaFree(allocate(tokens * 160 * 1024));
}

static void answer(size_t width, size_t height)
{
    size_t patches = (width / PATCH_PIXELS) * (height / PATCH_PIXELS);
    run_vision_tower(patches);
    run_language_model(patches / 4);
}

static void profile(void)
{
    answer(1024, 1024);
}

static void make_kv_cache(double utilization)
{
    size_t available, total;
    cudaMemGetInfo(&available, &total);
    size_t spare = (size_t)((1 - utilization) * (double)total);
    for (int layer = 0; layer < LLM_LAYERS; layer++)
        allocate((available - spare) / LLM_LAYERS);
}

static void serve(size_t width, size_t height)
{
    char name[64];
    snprintf(name, sizeof name, "image %zu x %zu", width, height);
    vlmtrace_mark(name);
    answer(width, height);
}

int main(void)
{
    load();
    profile();
    make_kv_cache(0.9);
    serve(640, 480);
    serve(1280, 720);
    serve(1920, 1080);
    return 0;
}
