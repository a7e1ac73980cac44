/* Chooses the stretches that a replay skips. It plays their summaries, in which each *point* is a
 * step with the usage of its moment. What is live is known only in the stretches that are played.
 */
#pragma once

#include "analyzer/replay/observer.h"

/* On a replay that has not begun: skips all but the stretches that have a failure, or that a
 * summary cannot stand for. */
void seeking_begin(struct replay *replay);

/* Likewise then. These have it play the stretches around a time, and those that a report explains:
 * the peaks, the largest passes, the last marks and the last exception. */
void seeking_want_time(struct replay *replay, uint64_t time_us);
void seeking_want_report(struct replay *replay, uint64_t mark_count);

/* After playing: has the next try play whatever was skipped on a GPU at a step. */
void seeking_want_step(struct replay *replay, const struct replay_gpu *gpu, uint64_t step);

/* After playing. If a stretch was skipped that should not have been, this frees the replay and
 * returns one to play in its place. Else it returns NULL, and repeats skip what this one did. */
struct replay *seeking_try_again(struct replay *replay);
