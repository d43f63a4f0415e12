#include "net/journal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define NOTES_MAX 16
#define REPORT_BURST 2000
#define REPORT_INTERVAL (100 * MILLISECOND)

struct note {
    char *text;
    uint64_t number; /* of its latest occurrence, from 1 */
};

struct net_journal {
    struct net_hooks hooks;
    pthread_mutex_t lock;
    struct note notes[NOTES_MAX]; /* oldest first */
    size_t count;
    uint64_t latest, latest_dropped;
    struct strv standing;
    int64_t paid_until; /* each recorded report moves this on by one interval */
    uint64_t omitted;
};

struct net_journal *net_journal_open(const struct net_hooks *hooks)
{
    struct net_journal *journal = xalloc(sizeof *journal);
    journal->hooks = *hooks;
    pthread_mutex_init(&journal->lock, NULL);
    return journal;
}

int net_journal_record(struct net_journal *journal, const char *event, json_t *details)
{
    if (journal->hooks.record)
        return journal->hooks.record(journal->hooks.context, event, details);
    json_decref(details);
    return 0;
}

static void record_omitted(struct net_journal *journal, uint64_t count)
{
    if (count)
        net_journal_record(journal, "net.omitted", json_pack("{sI}", "count", (json_int_t)count));
}

void net_journal_close(struct net_journal *journal)
{
    record_omitted(journal, journal->omitted);
    for (size_t i = 0; i < journal->count; i++)
        free(journal->notes[i].text);
    strv_free(&journal->standing);
    pthread_mutex_destroy(&journal->lock);
    free(journal);
}

static void add_note(struct net_journal *journal, const char *text)
{
    size_t at = 0;
    while (at < journal->count && !text_equal(journal->notes[at].text, text))
        at++;
    if (at == NOTES_MAX)
        journal->latest_dropped = journal->notes[at = 0].number;
    if (at < journal->count) {
        free(journal->notes[at].text);
        for (journal->count--; at < journal->count; at++)
            journal->notes[at] = journal->notes[at + 1];
    }
    journal->notes[journal->count++] = (struct note){xstrdup(text), ++journal->latest};
}

static bool may_record(struct net_journal *journal)
{
    int64_t now = clock_now();
    if (journal->paid_until > now + REPORT_BURST * REPORT_INTERVAL)
        return false;
    journal->paid_until = (journal->paid_until > now ? journal->paid_until : now) + REPORT_INTERVAL;
    return true;
}

void net_journal_report(struct net_journal *journal, const char *event, struct destination destination,
                        const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&journal->lock);
    add_note(journal, text);
    bool recorded = may_record(journal);
    uint64_t omitted = journal->omitted;
    journal->omitted = recorded ? 0 : omitted + 1;
    pthread_mutex_unlock(&journal->lock);
    if (!recorded)
        return;
    record_omitted(journal, omitted);
    net_journal_record(journal, event,
                       json_pack("{ss* so* ss* so}", "host", destination.host, "port",
                                 destination.port ? json_integer(destination.port) : NULL, "address",
                                 destination.address, "reason", json_text(text)));
}

void net_journal_announce(struct net_journal *journal, const char *event, const char *text)
{
    pthread_mutex_lock(&journal->lock);
    strv_add_once(&journal->standing, text);
    pthread_mutex_unlock(&journal->lock);
    net_journal_record(journal, event, json_pack("{so}", "reason", json_text(text)));
}

uint64_t net_journal_mark(struct net_journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t mark = journal->latest;
    pthread_mutex_unlock(&journal->lock);
    return mark;
}

void net_journal_notes(struct net_journal *journal, uint64_t mark, struct strv *notes)
{
    pthread_mutex_lock(&journal->lock);
    strv_add_all(notes, &journal->standing);
    if (journal->latest_dropped > mark)
        strv_add(notes, "Earlier notes on the network are left out here. `stile log` has them.");
    for (size_t i = 0; i < journal->count; i++)
        if (journal->notes[i].number > mark)
            strv_add(notes, journal->notes[i].text);
    pthread_mutex_unlock(&journal->lock);
}

void net_journal_report_unroutable(struct net_journal *journal, bool open)
{
    net_journal_report(
        journal, EVENT_REFUSED, (struct destination){0}, "%s",
        open ? "Traffic to an address that is not public was refused. --allow-address CIDR would allow "
               "it, or --host-port PORT for a port on this machine."
             : "Traffic to a raw IP address was refused. --allow-host NAME would allow the host by its name, "
               "and "
               "--allow-host ADDRESS:PORT that IPv4 address.");
}
