/* The system calls that a command may make, for every architecture together. Any other gets ENOSYS, as on an
 * older kernel, so that programs fall back. That includes io_uring, and clone3, whose flags no filter can
 * read. One that names a path, a socket's address or a process also needs a line in
 * sandbox/emulation/calls.c. */
#pragma once

/* clang-format off */
static const char allowed_calls[] =
    /* Files and descriptors. */
    "access chdir chmod chown chown32 close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fadvise64_64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchown32 fchownat fcntl fcntl64 "
    "fdatasync flock fstat fstat64 fstatat64 fstatfs fstatfs64 fsync ftruncate ftruncate64 getcwd getdents "
    "getdents64 ioctl lchown lchown32 link linkat _llseek lseek lstat lstat64 memfd_create mkdir mkdirat mknod "
    "mknodat newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read "
    "readahead readlink readlinkat readv rename renameat renameat2 rmdir sendfile sendfile64 splice stat stat64 "
    "statfs statfs64 statx symlink symlinkat sync sync_file_range syncfs tee truncate truncate64 umask unlink "
    "unlinkat utime utimensat utimensat_time64 utimes futimesat vmsplice write writev name_to_handle_at "
    "getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr removexattr "
    "lremovexattr fremovexattr "
    /* Waiting. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex futex_time64 "
    "futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents "
    "io_pgetevents io_pgetevents_time64 io_setup io_submit _newselect poll ppoll ppoll_time64 pselect6 "
    "pselect6_time64 select signalfd signalfd4 "
    /* Memory. */
    "brk get_mempolicy madvise mbind membarrier mincore mlock mlock2 mlockall mmap mmap2 mprotect mremap msync "
    "munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect remap_file_pages set_mempolicy map_shadow_stack "
    /* Processes. Debuggers work: the kernel and Landlock hold tracing to the command's own processes. */
    "arch_prctl capget capset clone execve execveat exit exit_group fork get_robust_list get_thread_area getcpu "
    "getpgid getpgrp getpid getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get ioprio_set "
    "kcmp personality pidfd_getfd pidfd_open pidfd_send_signal prctl prlimit64 process_vm_readv process_vm_writev "
    "ptrace rseq sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_rr_get_interval_time64 sched_setaffinity sched_setattr "
    "sched_setparam sched_setscheduler sched_yield set_robust_list set_thread_area set_tid_address setpgid "
    "setpriority setrlimit setsid sysinfo times ugetrlimit uname unshare vfork wait4 waitid waitpid nice "
    "seccomp landlock_add_rule landlock_create_ruleset landlock_restrict_self "
    /* Identity. Without capabilities, none of these can change it. */
    "getegid getegid32 geteuid geteuid32 getgid getgid32 getgroups getgroups32 getresgid getresgid32 getresuid "
    "getresuid32 getuid getuid32 setfsgid setfsgid32 setfsuid setfsuid32 setgid setgid32 setgroups setgroups32 "
    "setregid setregid32 setresgid setresgid32 setresuid setresuid32 setreuid setreuid32 setuid setuid32 "
    /* Signals and time. */
    "alarm clock_getres clock_getres_time64 clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 "
    "getitimer gettimeofday kill nanosleep pause restart_syscall rt_sigaction rt_sigpending rt_sigprocmask "
    "rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 rt_tgsigqueueinfo "
    "setitimer sigaction sigaltstack signal sigpending sigprocmask sigreturn sigsuspend tgkill time timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 timerfd_create "
    "timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64 tkill "
    /* Sockets and IPC, which the namespaces confine. The last two stand for the others on 32-bit x86. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recv recvfrom recvmmsg recvmmsg_time64 "
    "recvmsg send sendmmsg sendmsg sendto setsockopt shutdown socket socketpair "
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedreceive_time64 mq_timedsend mq_timedsend_time64 "
    "mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop semtimedop_time64 shmat shmctl shmdt "
    "shmget ipc socketcall";

/* These get EPERM instead, which is what an unprivileged program expects of them. */
static const char refused_calls[] =
    "mount umount2 pivot_root chroot setns bpf perf_event_open userfaultfd keyctl add_key request_key "
    "open_by_handle_at syslog sethostname reboot init_module finit_module clock_settime settimeofday";

/* All that init may do once the view is finished: hear the supervisor, signal and reap its children, and report. */
#define INIT_CALLS "clock_gettime exit_group getrusage kill poll ppoll read recvmsg restart_syscall sendmsg wait4"
static const char init_calls[] = INIT_CALLS;
/* Without a pid namespace it must also find them in /proc. */
static const char subreaper_calls[] = INIT_CALLS " close getdents64 getpgid getpid openat2 pidfd_send_signal waitid";
/* clang-format on */
