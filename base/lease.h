/* A claim that one process holds at a time, on any file system: it needs no flock, O_APPEND or hard
 * link. A thread renews it. It lapses when its process is known to be dead, or goes unrenewed.
 *
 * A holder that is suspended may lose the lease between any two instructions, so no check can make
 * its writes safe. They are fenced instead: the holder's paths pass through its claim, which is a
 * folder, and a successor removes that claim before it starts. From then on the system refuses
 * every one of those paths. */
#ifndef WEIR_BASE_LEASE_H
#define WEIR_BASE_LEASE_H

#include "base/file.h"

enum { WEIR_LEASE_SECONDS = 60 };

typedef struct weir_lease weir_lease;

/* Processes of one group may hold a lease together, each with its own index. Group 0 is none. */
typedef struct weir_lease_role {
    uint64_t group;
    int index;
} weir_lease_role;

/* The lease lives in the folder `path`, which exists only for it. Messages call what it protects
 * `subject`. WEIR_ERR_EXISTS if another holds it. */
weir_status weir_lease_take(weir_lease **lease, const char *path, const char *subject,
                            weir_lease_role role, weir_error *err);
/* Waits until it can be held alone, or the context asks to stop. */
weir_status weir_lease_await(weir_lease **lease, const char *path, const char *subject,
                             const weir_context *context, weir_error *err);
/* The route of a detour that fences a path, from the folder that holds the lease's. It is "." for a
 * NULL lease. */
weir_path weir_lease_route(const weir_lease *lease);
/* Whether others of its group hold it too. */
bool weir_lease_is_shared(const weir_lease *lease);
/* False if it lapsed, while this process was suspended for instance, and another took over. */
bool weir_lease_is_held(const weir_lease *lease);
void weir_lease_release(weir_lease *lease);

#endif
