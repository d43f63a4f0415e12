sources += files('instance.c', 'latch.c', 'network.c', 'pool.c')
