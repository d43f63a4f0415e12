sources += files('backend.c', 'planner.c', 'proc.c', 'template.c')
