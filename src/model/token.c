#include "model/token.h"

#include <string.h>

#include "base/macros.h"

#define SHAPE(prefix, shortest)              \
    {                                        \
        prefix, sizeof(prefix) - 1, shortest \
    }

static const struct {
    const char *prefix;
    size_t length, shortest;
} shapes[] = {
    SHAPE("ghp_", 20),     SHAPE("gho_", 20),     SHAPE("ghu_", 20),        SHAPE("ghs_", 20),
    SHAPE("ghr_", 20),     SHAPE("glpat-", 20),   SHAPE("github_pat_", 24), SHAPE("sk-", 20),
    SHAPE("sk_live_", 20), SHAPE("sk_test_", 20), SHAPE("rk_live_", 20),    SHAPE("whsec_", 20),
    SHAPE("xoxb-", 16),    SHAPE("xoxp-", 16),    SHAPE("xoxa-", 16),       SHAPE("xoxs-", 16),
    SHAPE("xapp-", 16),    SHAPE("AKIA", 20),     SHAPE("ASIA", 20),        SHAPE("AIza", 30),
    SHAPE("ya29.", 24),    SHAPE("npm_", 36),     SHAPE("pypi-", 40),       SHAPE("hf_", 30),
    SHAPE("dop_v1_", 30),  SHAPE("SG.", 40),      SHAPE("dckr_pat_", 24),   SHAPE("hvs.", 24),
    SHAPE("eyJ", 30),      SHAPE("gsk_", 30),     SHAPE("xai-", 30),        SHAPE("AGE-SECRET-KEY-", 30),
};

size_t token_prefix(const char *text, size_t length)
{
    for (size_t i = 0; length >= 16 && i < COUNT(shapes); i++)
        if (length >= shapes[i].shortest && memcmp(text, shapes[i].prefix, shapes[i].length) == 0)
            return shapes[i].length;
    return 0;
}
