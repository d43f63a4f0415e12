/* Since glibc 2.43 these functions are macros that give a const result for a const argument. With this header
 * first, an older C library finds the code that would not compile there. */
#pragma once

#include <string.h>

#define KEEPING_CONST(text, call) \
    _Generic(0 ? (text) : (void *)1, const void * : (const char *)(call), default : (call))

#if !__GLIBC_PREREQ(2, 43)
#define strchr(text, byte) KEEPING_CONST(text, (strchr)(text, byte))
#define strrchr(text, byte) KEEPING_CONST(text, (strrchr)(text, byte))
#define strpbrk(text, bytes) KEEPING_CONST(text, (strpbrk)(text, bytes))
#define strstr(text, part) KEEPING_CONST(text, (strstr)(text, part))
#define memchr(bytes, byte, length) \
    _Generic(0 ? (bytes) : (void *)1, const void *: (const void *)(memchr)(bytes, byte, length), \
        default: (memchr)(bytes, byte, length))
#endif
