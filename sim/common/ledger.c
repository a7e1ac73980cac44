/* Keeps the books in a shared mapping. Locks on the file order the processes and show which are
 * alive: byte 0 guards the GPUs' totals, and a process holds the first byte of its own entry. */
#include "ledger.h"

#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "card.h"
#include "integrated.h"

#define DEFAULT_GPUS "24GiB"
#define DEFAULT_DRIVER_VERSION 13000

static struct sim_books *books;
static struct sim_process *self;
static int lock_fd = -1; /* never mapped, as a child's copy of a mapping would keep the locks */

/* Runs under the loader's lock, so that the driver and NVML cannot each make their own. */
__attribute__((constructor)) static void make_anonymous_books(void)
{
    const char *path = getenv("SIM_BOOKS");
    if (path && *path)
        return;
    int fd = sim_books_open(O_RDONLY);
    if (fd >= 0)
        close(fd);
    else
        memfd_create(SIM_ANONYMOUS_BOOKS, MFD_CLOEXEC);
}

static void lock_byte(off_t offset, short type)
{
    struct flock lock = {.l_type = type, .l_start = offset, .l_len = 1};
    /* Not through fcntl, which is a cancellation point; a real driver's ioctl is none. */
    while (syscall(SYS_fcntl, lock_fd, F_OFD_SETLKW, &lock) != 0 && errno == EINTR)
        continue;
}

static bool parse_gpus(const char *text)
{
    for (int gpu = 0; gpu < SIM_MAX_GPUS; gpu++) {
        char *unit;
        double size = strtod(text, &unit);
        int shift = strncmp(unit, "GiB", 3) == 0 ? 30 : strncmp(unit, "MiB", 3) == 0 ? 20 : 0;
        if (!shift || !(size > 0 && size < 1e7) || (unit[3] && unit[3] != ','))
            return false;
        books->total_bytes[gpu] = (uint64_t)(size * (1 << shift));
        books->gpu_count = gpu + 1;
        if (!unit[3])
            return true;
        text = unit + 4;
    }
    return false;
}

/* Returns what went wrong, or NULL. */
static const char *map_books(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    if (size != 0 && size != sizeof *books)
        return "SIM_BOOKS names a file of another kind";
    if (size == 0 && ftruncate(fd, sizeof *books) != 0)
        return strerror(errno);
    void *mapping = mmap(NULL, sizeof *books, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return strerror(errno);
    books = mapping;
    const char *gpus = getenv("SIM_GPUS");
    if (books->magic != SIM_BOOKS_MAGIC && !parse_gpus(gpus ? gpus : DEFAULT_GPUS)) {
        munmap(books, sizeof *books);
        books = NULL;
        return "SIM_GPUS must list one to eight sizes, such as 24GiB,512MiB";
    }
    books->magic = SIM_BOOKS_MAGIC;
    return NULL;
}

struct sim_books *ledger_open(void)
{
    if (books)
        return books;
    const char *problem;
    int fd = sim_books_open(O_RDWR | O_CREAT);
    lock_fd = fd < 0 ? -1 : sim_books_open(O_RDWR);
    if (lock_fd < 0) {
        problem = strerror(errno);
    } else {
        lock_byte(0, F_WRLCK);
        problem = map_books(fd);
        lock_byte(0, F_UNLCK);
    }
    if (fd >= 0)
        close(fd);
    if (problem) {
        fprintf(stderr, "simulated GPU: cannot open the books: %s\n", problem);
        ledger_leave();
    }
    return books;
}

static off_t offset_of(const struct sim_process *process)
{
    return (const char *)process - (const char *)books;
}

struct sim_process *ledger_join(void)
{
    lock_byte(0, F_WRLCK);
    if (books->process_count < SIM_MAX_PROCESSES) {
        self = &books->processes[books->process_count];
        self->pid = getpid();
        lock_byte(offset_of(self), F_WRLCK);
        books->process_count++;
    } else {
        fprintf(stderr, "simulated GPU: the books are full; give SIM_BOOKS a new file\n");
    }
    lock_byte(0, F_UNLCK);
    return self;
}

void ledger_leave(void)
{
    if (lock_fd >= 0)
        close(lock_fd);
    lock_fd = -1;
    self = NULL;
    books = NULL;
}

bool ledger_is_alive(const struct sim_process *process)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = offset_of(process), .l_len = 1};
    return process == self || (fcntl(lock_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK);
}

uint64_t ledger_used_bytes(int gpu)
{
    uint64_t used = 0;
    for (uint64_t i = 0; i < books->process_count; i++) {
        const struct sim_process *process = &books->processes[i];
        if (process->devices[gpu].physical_bytes && ledger_is_alive(process))
            used += process->devices[gpu].physical_bytes;
    }
    return used;
}

/* The kernel gives up its file cache to an allocation. */
static uint64_t shared_available_bytes(void)
{
    uint64_t used =
        ledger_used_bytes(0) + ledger_used_bytes(SIM_HOST) + integrated_programs_bytes();
    return used < books->total_bytes[0] ? books->total_bytes[0] - used : 0;
}

uint64_t ledger_free_bytes(int gpu)
{
    if (!integrated_is(gpu))
        return books->total_bytes[gpu] - ledger_used_bytes(gpu);
    uint64_t available = shared_available_bytes(), cached = integrated_file_cache_bytes();
    return available > cached ? available - cached : 0;
}

static void publish(void)
{
    if (integrated_is(0))
        integrated_publish(books->total_bytes[0], ledger_free_bytes(0), shared_available_bytes());
}

static uint64_t available_bytes(int gpu)
{
    if (integrated_is(gpu == SIM_HOST ? 0 : gpu))
        return shared_available_bytes();
    if (gpu != SIM_HOST)
        return ledger_free_bytes(gpu);
    uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return total - ledger_used_bytes(gpu);
}

bool ledger_take(int gpu, uint64_t bytes)
{
    struct sim_usage *usage = &self->devices[gpu];
    lock_byte(0, F_WRLCK);
    bool fits = bytes <= available_bytes(gpu);
    if (fits)
        usage->physical_bytes += bytes;
    else
        usage->failures++;
    publish();
    lock_byte(0, F_UNLCK);
    if (usage->physical_bytes > usage->peak_physical_bytes)
        usage->peak_physical_bytes = usage->physical_bytes;
    return fits;
}

void ledger_give_back(int gpu, uint64_t bytes)
{
    self->devices[gpu].physical_bytes -= bytes;
    publish();
}

void ledger_count_allocation(int gpu, uint64_t bytes)
{
    struct sim_usage *usage = &self->devices[gpu];
    usage->allocations++;
    usage->live_bytes += bytes;
    if (usage->live_bytes > usage->peak_bytes)
        usage->peak_bytes = usage->live_bytes;
}

void ledger_count_free(int gpu, uint64_t bytes)
{
    self->devices[gpu].frees++;
    self->devices[gpu].live_bytes -= bytes;
}

void ledger_count_failure(int gpu)
{
    self->devices[gpu].failures++;
}

void ledger_count_contexts(int gpu, int change)
{
    self->devices[gpu].contexts += change;
}

void ledger_gpu_name(int gpu, char *name, size_t size)
{
    if (card_name())
        snprintf(name, size, "%s", card_name());
    else
        snprintf(name, size, "Simulated GPU %.4gGiB", (double)books->total_bytes[gpu] / (1 << 30));
}

void ledger_gpu_uuid(int gpu, unsigned char uuid[16])
{
    memcpy(uuid, "....simulated-gpu", 16);
    memset(uuid, 0xa0 + gpu, 4);
}

void ledger_gpu_uuid_text(int gpu, char text[UUID_TEXT_BYTES])
{
    unsigned char uuid[16];
    ledger_gpu_uuid(gpu, uuid);
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, starts_group ? "-%02x" : "%02x", uuid[i]);
    }
}

int ledger_driver_version(void)
{
    const char *text = getenv("SIM_DRIVER_VERSION");
    return text && *text ? (int)strtol(text, NULL, 10) : DEFAULT_DRIVER_VERSION;
}
