sources += files('helper.c', 'schema.c', 'state.c', 'table.c', 'tool.c')
sources += files(
  'files/delete_file.c', 'files/edit.c', 'files/encoding.c', 'files/hold.c', 'files/image.c', 'files/lines.c',
  'files/move_file.c', 'files/near_miss.c', 'files/patch.c', 'files/place.c', 'files/read_file.c', 'files/read_tracker.c',
  'files/recode.c', 'files/render.c', 'files/replace.c', 'files/ripgrep.c', 'files/save.c', 'files/search_files.c',
  'files/spelling.c', 'files/write_file.c',
)
sources += files(
  'terminal/ansi_filter.c', 'terminal/capture.c', 'terminal/directory.c', 'terminal/exports.c', 'terminal/job.c',
  'terminal/jobs.c', 'terminal/overflow_files.c', 'terminal/startup.c', 'terminal/terminal.c', 'terminal/variables.c',
)
sources += files(
  'web/cache.c', 'web/document.c', 'web/fetch_url.c', 'web/get.c', 'web/key.c', 'web/provider.c', 'web/relay.c',
  'web/search_internet.c', 'web/slice.c', 'web/web.c',
)
sources += files('program/archive.c', 'program/exec.c', 'program/files.c')
