/* Reads the card's settings from the environment. */
#include "card.h"

#include "sim_books.h"

static long setting(const char *name, long usual)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : usual;
}

const char *card_name(void)
{
    const char *name = getenv("SIM_GPU_NAME");
    return name && *name ? name : NULL;
}

int card_capability(void)
{
    return (int)setting("SIM_CAPABILITY", 80);
}

int card_multiprocessors(void)
{
    return (int)setting("SIM_MULTIPROCESSORS", 108);
}

int card_shared_bytes(void)
{
    int capability = card_capability();
    return 1024 * (capability < 80                        ? 64
                   : capability == 80                     ? 164
                   : capability >= 90 && capability < 120 ? 228
                                                          : 100);
}

int card_threads(void)
{
    return card_capability() == 75 ? 1024 : card_shared_bytes() == 100 * 1024 ? 1536 : 2048;
}

uint64_t card_context_bytes(void)
{
    return (uint64_t)setting("SIM_CONTEXT_MIB", SIM_CONTEXT_BYTES >> 20) << 20;
}

uint64_t card_reserved_bytes(void)
{
    return (uint64_t)setting("SIM_RESERVED_MIB", SIM_RESERVED_BYTES >> 20) << 20;
}
