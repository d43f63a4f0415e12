sources += files(
  'backend.c', 'explain.c', 'launcher.c', 'plan.c', 'planner.c', 'proc.c', 'sandbox.c', 'supervise.c', 'template.c',
)
