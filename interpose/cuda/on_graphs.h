/* What the hooks for stream capture and graphs do. */
#pragma once

#include "interpose/events/call.h"

void on_capture(struct call *call, void *stream);
void on_capture_end(struct call *call, void *stream);
void on_graph_node(struct call *call, const int *node_type);
void on_graph_launch(struct call *call, void *stream);
void on_graph_trim(struct call *call, int device);

/* Whether an allocation on `stream` went to a graph, which will back it at launch. */
bool graphs_take_allocation(const struct call *call, void *stream);
