/* What the common programs do, as GNU and util-linux have them. A program belongs under READS or PRINTS only
 * if every way to make it write a file or run a command is listed: when in doubt, leave it out, and it is
 * complex.
 */
#include <string.h>

#include "shell/judge.h"
#include "shell/names.h"

/* clang-format off */
static const struct program programs[] = {
    /* Programs that take a script or an expression, which has its own judge. */
    {"find", NATURE_READS, .judge = judge_find},
    {"git", NATURE_READS, .valued = "-C -c --git-dir --work-tree --namespace --config-env", .judge = judge_git,
     .switches = "-P --no-pager --no-optional-locks --no-replace-objects --literal-pathspecs --bare --version"},
    {"sed", NATURE_READS, .valued = "-e -f -l --expression --file --line-length", .attached = "-i",
     .runs = "-f --file", .judge = judge_sed},
    {"awk gawk mawk nawk", NATURE_READS, .valued = "-F -v --field-separator --assign", .judge = judge_awk},

    /* Programs that only read, whatever their options. */
    {"cat ls wc tac rev nl od hexdump hd strings cmp comm join paste fold fmt expand unexpand column pr stat du "
     "df realpath readlink namei md5sum sha1sum sha224sum sha256sum sha384sum sha512sum b2sum shasum cksum sum "
     "base32 base64 basenc zcat bzcat xzcat dir vdir tsort look lsattr getfacl readelf size mountpoint findmnt "
     "zipinfo more head tail", NATURE_READS},
    {"echo true false : pwd basename dirname tr seq yes sleep expr factor numfmt cal ncal which whereis type "
     "whoami id groups who w users logname uname arch nproc uptime free ps pgrep pidof pstree lscpu lsblk tty "
     "printenv locale getconf colrm bc set shopt shift exit return break continue wait umask ulimit dirs times "
     "help clear", NATURE_PRINTS},
    {"grep egrep fgrep zgrep", NATURE_READS, .patterns = "-e -f --regexp --file", .leading = 1,
     .valued = "-e -f -m -A -B -C -d -D --regexp --file --include --exclude --exclude-dir"},
    {"cut", NATURE_READS, .valued = "-d -f -c -b"},
    {"diff", NATURE_READS, .valued = "-I -x -X -F -U -C -W"},
    {"jq", NATURE_READS, .patterns = "-f --from-file", .leading = 1},

    /* Wrappers. */
    {"xargs", NATURE_READS, .judge = judge_xargs,
     .valued = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
     .attached = "-e -i -l --eof --replace --max-lines",
     .switches = "-0 -r -t -x -p --null --no-run-if-empty --verbose --exit"},
    {"env", NATURE_READS, .valued = "-u -C -S --unset --chdir --split-string", .runs = "-S --split-string",
     .switches = "-i -0 --ignore-environment --null", .judge = judge_env},
    {"bash sh dash", NATURE_READS, .valued = "-o -O", .judge = judge_shell,
     .switches = "-c -e -u -x -v -f -l -E --login --norc --noprofile --posix"},
    {"zsh ksh ash", NATURE_UNKNOWN, .valued = "-o", .judge = judge_shell},
    {"timeout", NATURE_READS, .valued = "-k -s --kill-after --signal", .leading = 1, .judge = judge_wrapper,
     .switches = "-v --foreground --preserve-status --verbose"},
    {"nice", NATURE_READS, .valued = "-n --adjustment", .judge = judge_wrapper},
    {"ionice", NATURE_READS, .valued = "-c -n", .switches = "-t", .judge = judge_wrapper},
    {"stdbuf", NATURE_READS, .valued = "-i -o -e --input --output --error", .judge = judge_wrapper},
    {"time", NATURE_READS, .valued = "-f --format", .outputs = "-o --output", .switches = "-a -p -v -q --verbose",
     .judge = judge_wrapper},
    {"command", NATURE_READS, .switches = "-p", .reads = "-v -V", .judge = judge_wrapper},
    {"builtin exec", NATURE_READS, .switches = "-c", .valued = "-a", .runs = "-a", .judge = judge_wrapper},
    {"nohup setsid busybox unbuffer chronic", NATURE_UNKNOWN, .judge = judge_wrapper},
    {"strace ltrace", NATURE_UNKNOWN, .valued = "-e -o -s -p -E -P", .judge = judge_wrapper},
    {"flock taskset chrt", NATURE_UNKNOWN, .valued = "-w -E", .leading = 1, .judge = judge_wrapper},
    {"eval watch", NATURE_UNKNOWN, .valued = "-n --interval", .judge = judge_eval},
    {"trap", NATURE_READS, .switches = "-l -p", .judge = judge_trap},

    /* Builtins. */
    {"cd pushd popd", NATURE_READS, .judge = judge_cd},
    {"export declare typeset local readonly", NATURE_PRINTS, .runs = "-n -i", .judge = judge_declare},
    {"read unset", NATURE_PRINTS, .valued = "-a -d -i -n -N -p -t -u", .judge = judge_read},
    {"mapfile readarray", NATURE_PRINTS, .valued = "-d -n -O -s -u -c -C", .runs = "-C", .judge = judge_read},
    {"printf", NATURE_PRINTS, .valued = "-v", .judge = judge_printf},
    {"test [", NATURE_READS, .judge = judge_test},
    {"history", NATURE_PRINTS, .writes = "-a -w"},
    {"jobs", NATURE_PRINTS, .runs = "-x"},

    /* Programs that only read, unless they get certain options or operands. */
    {"sort", NATURE_READS, .valued = "-k -t -S -T --key --field-separator", .outputs = "-o --output",
     .runs = "--compress-program -T --temporary-directory"},
    {"uniq", NATURE_READS, .valued = "-f -s -w", .inputs = 1},
    {"xxd", NATURE_READS, .valued = "-c -g -l -s -o -n", .attached = "-p", .inputs = 1},
    {"shuf", NATURE_READS, .valued = "-i -n", .outputs = "-o --output"},
    {"iconv", NATURE_READS, .valued = "-f -t", .outputs = "-o --output"},
    {"tree", NATURE_READS, .writes = "-o -R"},
    {"file", NATURE_READS, .valued = "-m -f -F -e -P", .writes = "-C --compile"},
    {"less", NATURE_READS, .writes = "-o -O --log-file --LOG-FILE", .runs = "-k --lesskey-file --lesskey-src"},
    {"nm objdump", NATURE_READS, .runs = "--plugin"},
    {"rg", NATURE_READS, .runs = "--pre --hostname-bin", .patterns = "-e -f --regexp --file --files", .leading = 1,
     .valued = "-e -f -g -t -T -m -A -B -C -M -r -j --regexp --file --glob --iglob --type --type-not"},
    {"fd fdfind", NATURE_READS, .valued = "-e -t -d -E", .runs = "-x -X --exec --exec-batch", .leading = 1},
    {"date", NATURE_READS, .valued = "-d -f -r --date --file --reference", .attached = "-I", .runs = "-s --set",
     .judge = judge_date},
    {"hostname", NATURE_UNKNOWN, .filters = true, .runs = "-F -b --file --boot"},
    {"dd", NATURE_READS, .judge = judge_dd},

    /* Writers. */
    {"tee", NATURE_WRITES, .filters = true},
    {"rm", NATURE_WRITES, .judge = judge_recursive},
    {"chmod chown chgrp", NATURE_WRITES, .leading = 1, .patterns = "--reference -r -w -x", .judge = judge_recursive},
    {"rmdir unlink shred", NATURE_WRITES},
    {"mkdir mkfifo", NATURE_WRITES, .valued = "-m --mode"},
    {"touch truncate", NATURE_WRITES, .valued = "-d -r -t -s --date --reference --size"},
    {"mv", NATURE_WRITES, .valued = "-S", .outputs = "-t --target-directory"},
    {"cp ln", NATURE_COPIES, .valued = "-S", .writes = "-t --target-directory"},
    {"install", NATURE_COPIES, .valued = "-m -o -g", .writes = "-t -d --target-directory --directory",
     .runs = "--strip-program"},
    {"mktemp", NATURE_WRITES, .writes = "-p --tmpdir", .judge = judge_mktemp},
    {"split", NATURE_CHANGES, .runs = "--filter"},
    {"csplit patch dos2unix unix2dos", NATURE_CHANGES},
    {"gzip gunzip bzip2 bunzip2 xz unxz", NATURE_CHANGES, .valued = "-S", .filters = true,
     .reads = "-c -t --stdout --test --list -l", .writes = "--files --files0"},
    {"unzip", NATURE_CHANGES, .valued = "-d -P", .reads = "-l -p -t -Z", .writes = "-T"},
    {"zip", NATURE_CHANGES, .runs = "-T --unzip-command"},
    {"tar", NATURE_CHANGES, .valued = "-f -C -T -X -b --file --directory", .reads = "-t --list", .judge = judge_tar,
     .writes = "-c -x -r -u -A -g --create --extract --get --append --update --delete --concatenate --catenate "
               "--index-file --volno-file --listed-incremental",
     .runs = "-I -F --use-compress-program --to-command --checkpoint-action --info-script --new-volume-script "
             "--rsh-command --rmt-command"},

    /* These have no use in a sandbox, so a call that runs one is a mistake. */
    {"sudo sudoedit su doas pkexec runuser run0 passwd chpasswd visudo shutdown reboot halt poweroff telinit "
     "init kexec insmod rmmod modprobe swapon swapoff", NATURE_DANGEROUS},
    {"systemctl", NATURE_UNKNOWN, .judge = judge_systemctl},
    {"mkfs mke2fs mkswap mkdosfs wipefs blkdiscard fdisk sfdisk cfdisk gdisk sgdisk parted cryptsetup hdparm",
     NATURE_UNKNOWN, .judge = judge_disk_tool},
};
/* clang-format on */

const struct program *table_lookup(const struct program *table, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (names_have(table[i].names, name))
            return &table[i];
    return NULL;
}

const struct program *program_lookup(const char *name)
{
    return table_lookup(programs, COUNT(programs), strncmp(name, "mkfs.", 5) == 0 ? "mkfs" : name);
}
