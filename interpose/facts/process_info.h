/* Who this process is: its launch, its name, its host and the settings that bear on memory. */
#pragma once

#include "common/settings/launch.h"

/* Calls launch_join with this process's command. The result stays valid. */
struct launch process_info_join_launch(bool is_needed);

/* Records the facts about the process. `command` has been redacted. */
void process_info_record(const char *command);

/* Returns a process's name with no arguments, to be freed, or NULL. `pid` 0 is this one. */
char *process_info_name_of(pid_t pid);

/* Records its name if that has changed: engines rename their workers late. */
void process_info_record_name(void);

void process_info_record_fact(const char *key, const char *value);
