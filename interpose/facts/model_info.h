/* Records what the launch's own files say: the model's size and shape, and the settings in a
 * --config file. It reads only files that the command or its variables name, or that the program
 * has mapped. */
#pragma once

/* At the start of the trace. Borrows `command`. */
void model_info_set_up(const char *command);

/* From any thread: the program is loading this checkpoint file. */
void model_info_see_checkpoint(const char *path);

/* On the sampler's thread, since a file system can hang. Does whatever is still to do. */
void model_info_record(void);
