#include "base/detour.h"

#include <string.h>

#define START "//.//."
#define END "///.///."

weir_path weir_detour_add(const char *folder, const char *route) {
    return weir_path_of("%s" START "/%s" END, folder, route);
}

size_t weir_detour_end(const char *path) {
    const char *end = path;
    for (const char *mark; (mark = strstr(end, END));) end = mark + strlen(END);
    return (size_t)(end - path);
}

void weir_detours_remove(char *text) {
    for (char *end; (text = strstr(text, START)) && (end = strstr(text, END));) {
        end += strlen(END);
        memmove(text, end, strlen(end) + 1);
    }
}
