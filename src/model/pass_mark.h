/* For a command without namespaces. */
#pragma once

/* In the sixth argument, it lets a call go straight to the kernel: one that Landlock judges, or that gives
 * only what is known of a name. It is no secret. */
#define PASS_MARK 0x5713e0a7U

/* Where stile-preload.so asks the kernel whether a file exists. */
#define PRELOAD_FOLDERS "/usr/include", "/usr/lib", "/usr/local/include"
