/* Reads the simulated GPU's books, which tests take as the truth. Needs no library.
 *
 * The books are the file that SIM_BOOKS names, shared by every process that uses it. Without
 * SIM_BOOKS they are an anonymous file of this process. books.py reads the same layout. */
#ifndef SIM_BOOKS_H
#define SIM_BOOKS_H

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIM_BOOKS_MAGIC 0x314b4f4f424d4953 /* "SIMBOOK1" */
#define SIM_ANONYMOUS_BOOKS "sim-books"
#define SIM_PAGE_BYTES ((uint64_t)2 << 20)
#define SIM_CONTEXT_BYTES ((uint64_t)300 << 20)  /* what each context takes, by default */
#define SIM_RESERVED_BYTES ((uint64_t)448 << 20) /* in NVML's total, on top of CUDA's; likewise */

enum {
    SIM_MAX_GPUS = 8,
    SIM_HOST = SIM_MAX_GPUS, /* the "device" that pinned and registered memory is booked to */
    SIM_MAX_PROCESSES = 1024,
};

/* One process's use of one GPU. An allocation is a plain, pitched, managed, stream-ordered, array
 * or cuMemCreate one. It is freed when the memory really goes: by a call, with its context, or with
 * its last reference or mapping. Graph memory and imported memory are not allocations. */
struct sim_usage {
    uint64_t allocations;
    uint64_t frees;
    uint64_t failures;       /* requests refused for lack of memory */
    uint64_t live_bytes;     /* as requested; pitch x height for pitched memory */
    uint64_t peak_bytes;     /* of live_bytes */
    uint64_t physical_bytes; /* whole pages, contexts, pools' reserves, graph memory; no managed */
    uint64_t peak_physical_bytes;
    uint64_t contexts; /* alive now */
};

/* Written at cuInit and kept, as it last stood, after the process has ended. */
struct sim_process {
    uint64_t pid;
    struct sim_usage devices[SIM_MAX_GPUS + 1]; /* in the order of SIM_GPUS; then SIM_HOST */
};

struct sim_books {
    uint64_t magic;
    uint64_t gpu_count;
    uint64_t process_count;
    uint64_t total_bytes[SIM_MAX_GPUS];
    struct sim_process processes[SIM_MAX_PROCESSES];
};

/* Opens the books afresh. Returns -1 if there are none. */
static inline int sim_books_open(int flags)
{
    const char *path = getenv("SIM_BOOKS");
    if (path && *path)
        return open(path, flags | O_CLOEXEC, 0600);

    static const char wanted[] = "/memfd:" SIM_ANONYMOUS_BOOKS;
    int fd = -1;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return -1;
    for (struct dirent *entry; fd < 0 && (entry = readdir(folder));) {
        char target[sizeof wanted] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
            strcmp(target, wanted) == 0)
            fd = openat(dirfd(folder), entry->d_name, flags | O_CLOEXEC, 0600);
    }
    closedir(folder);
    return fd;
}

/* Returns the latest entry of `pid` for one GPU, or for SIM_HOST. All zero if there is none, as on
 * a real driver. */
static inline struct sim_usage sim_books_usage(pid_t pid, int gpu)
{
    struct sim_usage usage = {0};
    int fd = sim_books_open(O_RDONLY);
    if (fd < 0)
        return usage;
    const struct sim_books *books = mmap(NULL, sizeof *books, PROT_READ, MAP_SHARED, fd, 0);
    if (books != MAP_FAILED) {
        bool written = lseek(fd, 0, SEEK_END) >= (off_t)sizeof *books;
        for (uint64_t i = 0; written && i < books->process_count; i++)
            if (books->processes[i].pid == (uint64_t)pid)
                usage = books->processes[i].devices[gpu];
        munmap((void *)books, sizeof *books);
    }
    close(fd);
    return usage;
}

#endif
