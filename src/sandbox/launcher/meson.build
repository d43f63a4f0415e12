sources += files('explain.c', 'launcher.c', 'plan.c', 'sandbox.c', 'supervise.c')
