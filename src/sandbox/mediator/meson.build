sources += files('arguments.c', 'calls.c', 'locate.c', 'mediator.c', 'observe.c', 'perform.c', 'places.c', 'rename.c', 'umask.c')
