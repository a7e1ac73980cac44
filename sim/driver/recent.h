/* What drivers after CUDA 13.0 add. The resolver offers it by SIM_DRIVER_VERSION. */
#ifndef SIM_RECENT_H
#define SIM_RECENT_H

#include "../common/entry_points.h"

/* Its id holds the device in the first byte, and a part of that device's memory in the second. */
enum {
    LOCATION_LOCALITY_DOMAIN = 6
};

#define RECENT_ENTRY_POINTS(CALL, STREAM_CALL)                                       \
    STREAM_CALL(cuStreamBeginRecaptureToGraph, 13030, cuStreamBeginRecaptureToGraph) \
    CALL(cuGraphAddNode, 13040, cuGraphAddNode_v3)

CUresult cuStreamBeginRecaptureToGraph(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                       void *on_mismatch, void *argument);
CUresult cuStreamBeginRecaptureToGraph_ptsz(CUstream stream, CUstreamCaptureMode mode,
                                            CUgraph graph, void *on_mismatch, void *argument);
CUresult cuGraphAddNode_v3(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *params);

#endif
