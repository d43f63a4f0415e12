sources += files('arguments.c', 'calls.c', 'locate.c', 'mediator.c', 'perform.c', 'places.c')
