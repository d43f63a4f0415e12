sources += files('credentials.c', 'folder.c', 'host_command.c', 'sources.c', 'ssh.c', 'trust.c', 'uses.c')
