/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Declares a test without the state argument that none of them uses. */
#define TEST(name) static void name(void **state __attribute__((unused)))
