sources += files('backend.c', 'map.c', 'map_plan.c')
