sources += files(
  'capture.c', 'cleaner.c', 'delete_file.c', 'directory.c', 'edit.c', 'encoding.c', 'fetch_url.c', 'job.c',
  'jobs.c', 'lines.c', 'near_miss.c', 'patch.c', 'place.c', 'read_file.c', 'replace.c', 'result.c',
  'ripgrep.c', 'save.c', 'schema.c', 'search_files.c', 'search_internet.c', 'seen.c', 'spills.c', 'state.c',
  'table.c', 'terminal.c', 'tool.c', 'web.c', 'web_cache.c', 'web_document.c', 'web_get.c', 'web_helper.c',
  'web_key.c', 'web_provider.c', 'web_relay.c', 'web_slice.c', 'write_file.c',
)
