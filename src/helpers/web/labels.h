/* The labels of the WHATWG Encoding Standard. */
#pragma once

/* iconv's name for the encoding that a label in lower case stands for, or NULL. */
const char *label_find(const char *label);
