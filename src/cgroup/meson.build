sources += files(
  'account.c', 'apply.c', 'cgroup.c', 'claim.c', 'container.c', 'control.c', 'defaults.c', 'diagnose.c', 'locate.c',
  'parent.c', 'scope.c', 'show.c', 'v1.c', 'v2.c',
)
