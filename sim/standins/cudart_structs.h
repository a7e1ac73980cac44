/* The runtime's structures that the stand-in fills, for CUDA 12 and 13. Fields that stay zero are
 * lumped together under names that start with "unused". */
#ifndef CUDART_STRUCTS_H
#define CUDART_STRUCTS_H

#include "../common/entry_points.h"

#if CUDART_VERSION >= 13000
#define BEFORE_13(fields)
#else
#define BEFORE_13(fields) fields;
#endif

struct cudaDeviceProp {
    char name[256];
    CUuuid uuid;
    int unused_luid[3];
    size_t totalGlobalMem;
    size_t sharedMemPerBlock;
    int regsPerBlock;
    int warpSize;
    size_t memPitch;
    int maxThreadsPerBlock;
    int maxThreadsDim[3];
    int maxGridSize[3];
    BEFORE_13(int unused_clock)
    size_t totalConstMem;
    int major;
    int minor;
    size_t textureAlignment;
    size_t texturePitchAlignment;
    BEFORE_13(int unused_overlap)
    int multiProcessorCount;
    BEFORE_13(int unused_timeout)
    int integrated;
    int canMapHostMemory;
    BEFORE_13(int unused_mode_and_linear_texture[2])
    int unused_textures_and_surfaces[38];
    size_t surfaceAlignment;
    int concurrentKernels;
    int ECCEnabled;
    int pciBusID;
    int unused_pci_and_tcc[3];
    int asyncEngineCount;
    int unifiedAddressing;
    BEFORE_13(int unused_memory_clock)
    int memoryBusWidth;
    int l2CacheSize;
    int persistingL2CacheMaxSize;
    int maxThreadsPerMultiProcessor;
    int streamPrioritiesSupported;
    int unused_l1_caches[2];
    size_t sharedMemPerMultiprocessor;
    int regsPerMultiprocessor;
    int managedMemory;
    BEFORE_13(int unused_precision_ratio)
    int unused_board_and_host_access[7];
    int cooperativeLaunch;
    BEFORE_13(int unused_multi_device_launch)
    size_t sharedMemPerBlockOptin;
    int unused_page_tables[2];
    int maxBlocksPerMultiProcessor;
    int accessPolicyMaxWindowSize;
    size_t reservedSharedMemPerBlock;
    int hostRegisterSupported;
    int unused_interoperation[3];
    int memoryPoolsSupported;
    int unused_rest[71];
};

/* These two are only the starts of the real structures, whose length varies. */

struct cudaFuncAttributes {
    size_t unused_sizes[3];
    int maxThreadsPerBlock;
    int numRegs;
    int ptxVersion;
    int binaryVersion;
    int cacheModeCA;
    int maxDynamicSharedSizeBytes;
};

struct cudaPointerAttributes {
    int type;
    int device;
    void *devicePointer;
    void *hostPointer;
};

#endif
