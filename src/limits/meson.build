sources += files(
  'account.c', 'apply.c', 'cgroup.c', 'claim.c', 'container.c', 'control.c', 'diagnose.c', 'ground.c',
  'limits.c', 'locate.c', 'scope.c', 'v1.c', 'v2.c',
)
