sources += files('permissions.c', 'relay.c', 'streams.c')
subdir('launcher')
subdir('namespaces')
subdir('mediator')
