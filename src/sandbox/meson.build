sources += files('permissions.c', 'relay.c', 'streams.c')
subdir('namespaces')
subdir('mediator')
