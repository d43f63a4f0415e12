/* What read_file shows for a folder, an image, a PDF and a notebook. */
#pragma once

#include "tools/files/place.h"

/* 5 MB in base64, which is the most that model providers take. */
#define IMAGE_MAX 3750000
#define IMAGE_SIDE_MAX 8000

/* One line for each entry, in order. Returns a negative errno. */
MUST_CHECK int render_folder(const struct tool_path *place, struct buf *text);
/* Fills the result. `bytes` is the whole file, unless that is too large. */
void render_image(const struct tool_path *place, const struct buf *bytes);
/* Outside the view. False if the call was refused. */
MUST_CHECK bool render_pdf(struct tool_call *call, const struct buf *bytes, struct buf *text);
/* Pure. False if the bytes are not a Jupyter notebook. */
bool render_notebook(const struct buf *bytes, struct buf *text);
