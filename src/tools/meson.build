sources += files(
  'files/delete_file.c', 'files/edit.c', 'files/encoding.c', 'files/hold.c', 'files/lines.c', 'files/near_miss.c', 'files/patch.c',
  'files/place.c', 'files/read_file.c', 'files/read_tracker.c', 'files/replace.c', 'files/ripgrep.c',
  'files/save.c', 'files/search_files.c', 'files/write_file.c', 'schema.c', 'state.c', 'table.c',
  'terminal/ansi_filter.c', 'terminal/capture.c', 'terminal/directory.c', 'terminal/job.c', 'terminal/jobs.c',
  'terminal/overflow_files.c', 'terminal/terminal.c', 'tool.c', 'web/cache.c', 'web/document.c', 'web/fetch_url.c',
  'web/get.c', 'web/helper.c', 'web/key.c', 'web/provider.c', 'web/relay.c', 'web/search_internet.c', 'web/slice.c',
  'web/web.c',
)
