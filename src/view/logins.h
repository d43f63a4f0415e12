/* The logins in a package manager's settings. One whose host is allowed becomes a brokered secret, and a mark
 * stands for it until its placeholder is known. Any other is left out. Pure functions. */
#pragma once

#include "base/json.h"
#include "model/broker_config.h"

#define LOGINS_MAX 16

struct logins {
    const struct net_config *reach;    /* NULL if none may be used */
    const struct broker_config *bound; /* the operator's own secrets, whose hosts are left to them */
    const struct strv *passed;         /* the variables of commands: what is in one is no secret from them */
    json_t *secrets;                   /* as entries of the policy key; NULL if there are none */
    struct strv values;                /* one for each */
};

enum login_use {
    LOGIN_IN_URL, /* the mark stands for "USER:PASSWORD@" */
    LOGIN_ALONE,
};

/* The mark for a login to the registry at `url`, to be freed. NULL if it is to be left out. `logins` may be
 * NULL. */
char *logins_adopt(struct logins *logins, const char *url, const char *value, enum login_use use);
/* The text with each mark replaced by what `environment` has for its secret. To be freed. */
char *logins_fill(const struct logins *logins, const char *text, const struct strv *environment);
/* Wipes the values. */
void logins_forget(struct logins *logins);
