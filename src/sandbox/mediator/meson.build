sources += files(
  'act.c', 'arguments.c', 'calls.c', 'corrections.c', 'drafted.c', 'hand_over.c', 'listing.c', 'locate.c', 'mediator.c',
  'observe.c', 'perform.c', 'places.c', 'removed.c', 'rename.c', 'streak.c', 'tell.c', 'threads.c', 'turn.c', 'umask.c',
)
