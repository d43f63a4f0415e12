#pragma once

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))
#define AUTO(destructor) __attribute__((cleanup(destructor), unused))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
