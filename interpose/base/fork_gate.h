/* Keeps a fork from happening while another thread's hook holds a lock of the loader's or of
 * libunwind's. Neither resets those in the child, whose next dlopen or exception would hang.
 *
 * Both sides wait for a limited time, since either may hold a lock that the other needs. */
#pragma once

/* Around the use of such a lock. They may nest. */
void fork_gate_enter(void);
void fork_gate_leave(void);

/* Before a fork, after it in the parent, and after it in the child. */
void fork_gate_close(void);
void fork_gate_open(void);
void fork_gate_forget(void);
