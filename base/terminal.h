/* The characters of users' text that must not reach a terminal: those that drive it, start a line
 * or reorder one. It is inline, so that the command can use it as the library does. */
#ifndef WEIR_BASE_TERMINAL_H
#define WEIR_BASE_TERMINAL_H

/* The length in UTF-8 of the character that `text` starts with if it is one of those, or else 0. */
static inline int weir_control_bytes(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] < 0x80) return at[0] != 0 && (at[0] < ' ' || at[0] == 0x7F);
    if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] <= 0x9F) return 2; /* The C1 controls. */
    if (at[0] == 0xD8 && at[1] == 0x9C) return 2;                  /* The Arabic letter mark. */
    if (at[0] != 0xE2 || (at[1] != 0x80 && at[1] != 0x81) || (at[2] & 0xC0) != 0x80) return 0;
    unsigned point = 0x2000 | (at[1] & 0x3FU) << 6 | (at[2] & 0x3FU);
    /* The direction marks; line and paragraph separators, embeddings and overrides; isolates. */
    return point == 0x200E || point == 0x200F || (point >= 0x2028 && point <= 0x202E) ||
                   (point >= 0x2066 && point <= 0x2069)
               ? 3
               : 0;
}

/* Turns each byte of those characters into '?'. */
static inline void weir_controls_mask(char *text) {
    for (; *text; text++)
        for (int i = weir_control_bytes(text); i-- > 0;) text[i] = '?';
}

#endif
