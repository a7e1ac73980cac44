/* What plugin.c offers to plugin_host.c. */
#ifndef PLUGIN_H
#define PLUGIN_H

struct plugin {
    void (*make_pattern)(void);
    void (*make_pattern_by_name)(void); /* through dlsym in the plug-in's own scope */
    void (*run_out_of_memory)(void);
    int (*last_error)(void);
    int (*next_scope_skips_itself)(void);
};

#endif
