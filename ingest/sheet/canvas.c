#include "ingest/sheet/canvas.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/resample.h"

enum { GLYPH_WIDTH = 5, GLYPH_HEIGHT = 9, GLYPH_ADVANCE = 6, GLYPHS_IN_A_BAND = 16 };

enum {
    SIDE = WEIR_CAPTION_LETTERS * GLYPH_ADVANCE,
    GAP = 8,
    LINE_HEIGHT = 2 * GLYPH_HEIGHT + 2,
    CELL_WIDTH = SIDE + GAP,
    CELL_HEIGHT = SIDE + 2 * LINE_HEIGHT + 2 * GAP,
    PAPER = 235, /* Not white, so that a white picture shows its edges. */
    FAINT_INK = 100,
};

static weir_canvas canvas_for(int cells) {
    return (weir_canvas){GAP + WEIR_MIN(cells, WEIR_CANVAS_COLUMNS) * CELL_WIDTH,
                         GAP + (int)weir_divide_up(cells, WEIR_CANVAS_COLUMNS) * CELL_HEIGHT};
}

size_t weir_canvas_bytes(int cells) {
    weir_canvas canvas = canvas_for(cells);
    return (size_t)3 * canvas.width * canvas.height;
}

weir_status weir_canvas_open(weir_canvas *canvas, int cells, weir_error *err) {
    *canvas = canvas_for(cells);
    canvas->rgb = malloc(weir_canvas_bytes(cells));
    if (!canvas->rgb) return weir_fail_memory(err);
    memset(canvas->rgb, PAPER, weir_canvas_bytes(cells));
    return WEIR_OK;
}

static uint8_t *pixel_at(const weir_canvas *canvas, int cell, int x, int y) {
    x += GAP + cell % WEIR_CANVAS_COLUMNS * CELL_WIDTH;
    y += GAP + cell / WEIR_CANVAS_COLUMNS * CELL_HEIGHT;
    return canvas->rgb + 3 * ((size_t)y * canvas->width + x);
}

/* A small picture is enlarged without blending, to show the pixels that a model sees. */
static weir_taps taps_at(weir_axis axis, int at, float *weights) {
    if (axis.size > axis.out_size) return weir_axis_taps(axis, at, weights);
    weights[0] = 1;
    return (weir_taps){at * axis.size / axis.out_size, 1};
}

typedef struct footprint {
    weir_taps across, down;
    float *across_weights, *down_weights;
} footprint;

typedef struct span {
    float black, white;
} span;

static void find_spans(const weir_canvas_picture *picture, span *spans) {
    size_t channels = picture->channels, count = channels * picture->width * picture->height;
    for (size_t c = 0; c < channels; c++)
        spans[c] = picture->is_measured ? (span){INFINITY, -INFINITY}
                                        : (span){picture->black, picture->white};
    for (size_t i = 0; picture->is_measured && i < count; i++) {
        span *own = &spans[i % channels];
        *own = (span){fminf(own->black, picture->values[i]), fmaxf(own->white, picture->values[i])};
    }
}

/* From 0 to 1; 0 where a value is missing. */
static float share_under(const weir_canvas_picture *picture, const footprint *at, const span *spans,
                         int channel) {
    float sum = 0;
    for (int y = 0; y < at->down.count; y++) {
        size_t first = (size_t)(at->down.first + y) * picture->width + at->across.first;
        for (int x = 0; x < at->across.count; x++)
            sum += at->down_weights[y] * at->across_weights[x] *
                   picture->values[(first + x) * picture->channels + channel];
    }
    span own = spans[channel];
    return own.white > own.black ? fminf(fmaxf((sum - own.black) / (own.white - own.black), 0), 1)
                                 : 0;
}

/* Channels are dealt out to red, green and blue in turn, so that each of them shows. */
static uint8_t level_under(const weir_canvas_picture *picture, const footprint *at,
                           const span *spans, int colour, float background) {
    int channels = picture->channels - picture->has_alpha, count = 0;
    float sum = 0;
    for (int c = colour % channels; c < channels; c += 3, count++)
        sum += share_under(picture, at, spans, c);
    float cover = picture->has_alpha ? share_under(picture, at, spans, channels) : 1;
    return (uint8_t)lrintf(UINT8_MAX * (cover * sum / (float)count + (1 - cover) * background));
}

weir_status weir_canvas_draw(weir_canvas *canvas, int cell, const weir_canvas_picture *picture,
                             weir_error *err) {
    double zoom = (double)SIDE / WEIR_MAX(picture->width, picture->height);
    const weir_axis across = {picture->width, 0, picture->width,
                              (int)fmax(1, rint(picture->width * zoom))};
    const weir_axis down = {picture->height, 0, picture->height,
                            (int)fmax(1, rint(picture->height * zoom))};
    float *weights =
        calloc((size_t)weir_axis_most_taps(across) + weir_axis_most_taps(down), sizeof *weights);
    span *spans = calloc(picture->channels, sizeof *spans);
    if (!weights || !spans) {
        free(weights);
        free(spans);
        return weir_fail_memory(err);
    }
    find_spans(picture, spans);
    footprint at = {.across_weights = weights,
                    .down_weights = weights + weir_axis_most_taps(across)};
    for (int y = 0; y < down.out_size; y++) {
        at.down = taps_at(down, y, at.down_weights);
        for (int x = 0; x < across.out_size; x++) {
            at.across = taps_at(across, x, at.across_weights);
            uint8_t *pixel = pixel_at(canvas, cell, x, SIDE - down.out_size + y);
            float chequer = (x / 8 + y / 8) % 2 ? 0.6F : 0.7F;
            for (int c = 0; c < 3; c++) pixel[c] = level_under(picture, &at, spans, c, chequer);
        }
    }
    free(weights);
    free(spans);
    return WEIR_OK;
}

/* Printable ASCII as small bitmaps, so that a caption needs no font on the machine. */
// clang-format off
static const char *const font[] = {
  "..... ..#.. .#.#. .#.#. ..#.. ##... .##.. ..#.. ...#. .#... ..... ..... ..... ..... ..... ....#",
  "..... ..#.. .#.#. .#.#. .#### ##..# #..#. ..#.. ..#.. ..#.. ..#.. ..#.. ..... ..... ..... ....#",
  "..... ..#.. .#.#. ##### #.#.. ...#. #.#.. .#... .#... ...#. #.#.# ..#.. ..... ..... ..... ...#.",
  "..... ..#.. ..... .#.#. .###. ..#.. .#... ..... .#... ...#. .###. ##### ..... ##### ..... ..#..",
  "..... ..#.. ..... ##### ..#.# .#... #.#.# ..... .#... ...#. #.#.# ..#.. ..... ..... ..... .#...",
  "..... ..... ..... .#.#. ####. #..## #..#. ..... ..#.. ..#.. ..#.. ..#.. .##.. ..... .##.. #....",
  "..... ..#.. ..... .#.#. ..#.. ...## .##.# ..... ...#. .#... ..... ..... .##.. ..... .##.. #....",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..#.. ..... ..... .....",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... .#... ..... ..... .....",

  ".###. ..#.. .###. ####. ...#. ##### ..##. ##### .###. .###. ..... ..... ...#. ..... .#... .###.",
  "#...# .##.. #...# ....# ..##. #.... .#... ....# #...# #...# .##.. ..... ..#.. ..... ..#.. #...#",
  "#..## ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...# .##.. .##.. .#... ##### ...#. ....#",
  "#.#.# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .#### ..... .##.. #.... ..... ....# ...#.",
  "##..# ..#.. ..#.. ....# ##### ....# #...# .#... #...# ....# .##.. ..... .#... ##### ...#. ..#..",
  "#...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ...#. .##.. .##.. ..#.. ..... ..#.. .....",
  ".###. .###. ##### ####. ...#. .###. .###. .#... .###. .##.. ..... .##.. ...#. ..... .#... ..#..",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..#.. ..... ..... ..... .....",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... .#... ..... ..... ..... .....",

  ".###. ..#.. ####. .###. ###.. ##### ##### .###. #...# .###. ..### #...# #.... #...# #...# .###.",
  "#...# .#.#. #...# #...# #..#. #.... #.... #...# #...# ..#.. ...#. #..#. #.... ##.## #...# #...#",
  "#.### #...# #...# #.... #...# #.... #.... #.... #...# ..#.. ...#. #.#.. #.... #.#.# ##..# #...#",
  "#.#.# #...# ####. #.... #...# ####. ####. #.### ##### ..#.. ...#. ##... #.... #.#.# #.#.# #...#",
  "#.### ##### #...# #.... #...# #.... #.... #...# #...# ..#.. ...#. #.#.. #.... #...# #..## #...#",
  "#.... #...# #...# #...# #..#. #.... #.... #...# #...# ..#.. #..#. #..#. #.... #...# #...# #...#",
  ".#### #...# ####. .###. ###.. ##### #.... .#### #...# .###. .##.. #...# ##### #...# #...# .###.",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... .....",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... .....",

  "####. .###. ####. .#### ##### #...# #...# #...# #...# #...# ##### .###. #.... .###. ..#.. .....",
  "#...# #...# #...# #.... ..#.. #...# #...# #...# #...# #...# ....# .#... #.... ...#. .#.#. .....",
  "#...# #...# #...# #.... ..#.. #...# #...# #...# .#.#. .#.#. ...#. .#... .#... ...#. #...# .....",
  "####. #...# ####. .###. ..#.. #...# #...# #.#.# ..#.. ..#.. ..#.. .#... ..#.. ...#. ..... .....",
  "#.... #.#.# #.#.. ....# ..#.. #...# .#.#. #.#.# .#.#. ..#.. .#... .#... ...#. ...#. ..... .....",
  "#.... #..#. #..#. ....# ..#.. #...# .#.#. ##.## #...# ..#.. #.... .#... ....# ...#. ..... .....",
  "#.... .##.# #...# ####. ..#.. .###. ..#.. #...# #...# ..#.. ##### .###. ....# .###. ..... .....",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... #####",
  "..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... ..... .....",

  ".#... ..... #.... ..... ....# ..... ..##. ..... #.... ..#.. ...#. #.... .##.. ..... ..... .....",
  "..#.. ..... #.... ..... ....# ..... .#... ..... #.... ..... ..... #.... ..#.. ..... ..... .....",
  "...#. .###. ####. .#### .#### .###. ####. .#### ####. .##.. ..##. #..#. ..#.. ##.#. ####. .###.",
  "..... ....# #...# #.... #...# #...# .#... #...# #...# ..#.. ...#. #.#.. ..#.. #.#.# #...# #...#",
  "..... .#### #...# #.... #...# ##### .#... #...# #...# ..#.. ...#. ##... ..#.. #.#.# #...# #...#",
  "..... #...# #...# #.... #...# #.... .#... #...# #...# ..#.. ...#. #.#.. ..#.. #.#.# #...# #...#",
  "..... .#### ####. .#### .#### .#### .#... .#### #...# .###. ...#. #..#. .###. #.#.# #...# .###.",
  "..... ..... ..... ..... ..... ..... ..... ....# ..... ..... #..#. ..... ..... ..... ..... .....",
  "..... ..... ..... ..... ..... ..... ..... .###. ..... ..... .##.. ..... ..... ..... ..... .....",

  "..... ..... ..... ..... .#... ..... ..... ..... ..... ..... ..... ...## ..#.. ##... .....",
  "..... ..... ..... ..... .#... ..... ..... ..... ..... ..... ..... ..#.. ..#.. ..#.. .....",
  "####. .#### #.##. .#### ####. #...# #...# #...# #...# #...# ##### ..#.. ..#.. ..#.. .#...",
  "#...# #...# ##..# #.... .#... #...# #...# #...# .#.#. #...# ...#. .#... ..#.. ...#. #.#.#",
  "#...# #...# #.... .###. .#... #...# #...# #.#.# ..#.. #...# ..#.. ..#.. ..#.. ..#.. ...#.",
  "#...# #...# #.... ....# .#..# #...# .#.#. #.#.# .#.#. #...# .#... ..#.. ..#.. ..#.. .....",
  "####. .#### #.... ####. ..##. .#### ..#.. .#.#. #...# .#### ##### ...## ..#.. ##... .....",
  "#.... ....# ..... ..... ..... ..... ..... ..... ..... ....# ..... ..... ..... ..... .....",
  "#.... ....# ..... ..... ..... ..... ..... ..... ..... .###. ..... ..... ..... ..... .....",
};
// clang-format on

static bool is_inked(char letter, int x, int y) {
    int band = (letter - ' ') / GLYPHS_IN_A_BAND, place = (letter - ' ') % GLYPHS_IN_A_BAND;
    return font[band * GLYPH_HEIGHT + y][place * GLYPH_ADVANCE + x] == '#';
}

/* Short text is drawn at twice the size; longer text keeps that height, and is narrow. */
void weir_canvas_write(weir_canvas *canvas, int cell, int line, const char *text) {
    int length = (int)strnlen(text, WEIR_CAPTION_LETTERS),
        zoom = 2 * length <= WEIR_CAPTION_LETTERS ? 2 : 1;
    int top = SIDE + GAP / 2 + line * LINE_HEIGHT;
    for (int y = 0; y < 2 * GLYPH_HEIGHT; y++)
        for (int x = 0; x < zoom * length * GLYPH_ADVANCE; x++) {
            int column = x / zoom % GLYPH_ADVANCE;
            if (column < GLYPH_WIDTH && is_inked(text[x / zoom / GLYPH_ADVANCE], column, y / 2))
                memset(pixel_at(canvas, cell, x, top + y), line == 0 ? 0 : FAINT_INK, 3);
        }
}

weir_status weir_canvas_save(const weir_canvas *canvas, const char *path, weir_error *err) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = canvas->width,
                     .height = canvas->height,
                     .format = PNG_FORMAT_RGB};
    weir_draft draft = {0};
    weir_status status = weir_draft_open(&draft, path, err);
    if (status == WEIR_OK &&
        !png_image_write_to_stdio(&png, draft.stream, false, canvas->rgb, 0, NULL))
        status = weir_fail_errno(err, "cannot write %s", path);
    return weir_draft_close(&draft, status, err);
}
