sources += files(
  'alloc.c', 'buf.c', 'error.c', 'fd.c', 'file.c', 'json.c', 'lineage.c', 'nofollow.c', 'path.c', 'process.c',
  'resolve.c', 'size.c', 'strv.c', 'table.c', 'text.c', 'thread.c',
)
