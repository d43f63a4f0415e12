sources += files(
  'alloc.c', 'buf.c', 'error.c', 'fd.c', 'file.c', 'json.c', 'path.c', 'process.c', 'size.c', 'strv.c',
  'text.c',
)
