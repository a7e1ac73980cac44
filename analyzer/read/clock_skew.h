/* Puts the hosts of a launch on one clock, where their own plainly disagree. */
#pragma once

#include "analyzer/read/launch_files.h"

/* Moves the start times of some traces, and adds a note to the launch for each host moved. */
void clock_skew_correct(struct launch_files *launch);
