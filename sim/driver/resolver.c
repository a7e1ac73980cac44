/* cuGetProcAddress: gives the newest form of a call that the caller's CUDA version knew. */
#include "driver.h"
#include "recent.h"

#define ROW(name, since, export) {#name, since, (void *)export, NULL},
#define STREAM_ROW(name, since, export) {#name, since, (void *)export, (void *)export##_ptsz},

static const struct entry_point {
    const char *name;
    int since;
    void *function;
    void *per_thread_function;
} entry_points[] = {CURRENT_ENTRY_POINTS(ROW, STREAM_ROW) SUPERSEDED_ENTRY_POINTS(ROW, STREAM_ROW)
                        RECENT_ENTRY_POINTS(ROW, STREAM_ROW)};

/* The driver for engines also has the calls that do not concern memory, and this to find them. */
__attribute__((weak, visibility("hidden"))) void *sim_other_entry_point(const char *name);

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    REQUIRE(name && function && version <= ledger_driver_version(), INVALID_VALUE);
    REQUIRE(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, INVALID_VALUE);
    const struct entry_point *best = NULL;
    bool known = false;
    for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points; i++) {
        const struct entry_point *entry = &entry_points[i];
        if (strcmp(entry->name, name) != 0)
            continue;
        known = true;
        if (entry->since <= version && (!best || entry->since > best->since))
            best = entry;
    }

    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    if (best)
        *function =
            per_thread && best->per_thread_function ? best->per_thread_function : best->function;
    else
        *function = !known && sim_other_entry_point ? sim_other_entry_point(name) : NULL;
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS
                  : known   ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                            : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

/* NVIDIA's private tables are not imitated, so its own runtime stops here. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    REQUIRE(table, INVALID_VALUE);
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}
