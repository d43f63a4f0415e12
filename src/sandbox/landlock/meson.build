sources += files('backend.c', 'lower.c', 'map.c', 'map_plan.c', 'moved.c')
