/* Puts the hosts of a launch on one clock, where their own plainly disagree. */
#pragma once

#include "analyzer/read/launches.h"

/* Moves the start times of some traces, and adds a note to the launch for each host moved. */
void clocks_align(struct launch_files *launch);
