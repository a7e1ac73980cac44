/* Prometheus's text format. docs/monitoring.md lists the metrics. */
#pragma once

#include <stdio.h>

#include "analyzer/monitor/readings.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

void exposition_write(const struct readings *readings, FILE *out);
