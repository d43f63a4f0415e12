sources += files('executor.c', 'instance.c', 'latch.c', 'network.c', 'pool.c', 'toolchains.c')
