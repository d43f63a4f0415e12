sources += files(
  'calls.c', 'content.c', 'dispatch.c', 'frame.c', 'question.c', 'server.c', 'streams.c', 'wire.c',
)
