/* What the network has to tell: audit records, and notes for whoever made the call. For any thread. */
#pragma once

#include "net/net.h"

struct net_journal;

/* What was asked for. Any part may be unknown: NULL or 0. */
struct destination {
    const char *host;
    uint16_t port;
    const char *address; /* that the host leads to, if that is the reason */
};

struct net_journal *net_journal_open(const struct net_hooks *hooks);
void net_journal_close(struct net_journal *journal);

/* Takes over the reference to `details`. */
int net_journal_record(struct net_journal *journal, const char *event, json_t *details);
/* Records an event that stands between a command and a destination, and makes a note of the same words. A
 * flood of them is counted rather than recorded, so that a command cannot push older records out of the
 * trail. */
void net_journal_report(struct net_journal *journal, const char *event, struct destination destination,
                        const char *format, ...) PRINTF(4, 5);
/* Reports traffic to an address that has no route, on the `open` network or behind the gate. */
void net_journal_report_unroutable(struct net_journal *journal, bool open);
/* A note that holds from now on, for every call. */
void net_journal_announce(struct net_journal *journal, const char *event, const char *text);

uint64_t net_journal_mark(struct net_journal *journal);
void net_journal_notes(struct net_journal *journal, uint64_t mark, struct strv *notes);

#define EVENT_CONNECTED "net.connected"
#define EVENT_REFUSED "net.refused"
#define EVENT_FAILED "net.failed"
#define EVENT_BROKER_REFUSED "broker.refused"
#define EVENT_BROKER_FAILED "broker.failed"
