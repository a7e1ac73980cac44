/* Builds a text file into the program. */
#pragma once

/* Defines `name` as the terminated contents of `path`, which is relative to the project's root. */
#define EMBED_TEXT(name, path)                                                               \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden")))
