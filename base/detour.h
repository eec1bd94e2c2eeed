/* A detour in a path leaves a folder and comes back to it, as "a/b/.." does. The path then names
 * the same file, but only while every folder on the route exists: that is how a lease is enforced.
 * A mark, which changes nothing of the path's meaning, stands at each end, so that messages can
 * leave the detour out. */
#ifndef WEIR_BASE_DETOUR_H
#define WEIR_BASE_DETOUR_H

#include "base/file.h"

/* `route` starts at `folder` and ends there. */
weir_path weir_detour_add(const char *folder, const char *route);
/* The length of `path` up to the end of its last detour, or 0. */
size_t weir_detour_end(const char *path);
/* From every path in `text`. */
void weir_detours_remove(char *text);

#endif
