sources += files('lab.c', 'promises.c', 'round.c', 'selftest.c')
