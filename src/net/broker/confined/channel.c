#include "net/broker/confined/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"

/* Beyond it notes are dropped. Questions are not, and each connection has at most one. */
#define UNSENT_NOTES_MAX 2048

struct unsent_request {
    STAILQ_ENTRY(unsent_request) link;
    struct broker_request request;
};

void channel_open(struct channel *channel)
{
    STAILQ_INIT(&channel->unsent);
}

void channel_flush(struct channel *channel)
{
    for (struct unsent_request *first; (first = STAILQ_FIRST(&channel->unsent)); free(first)) {
        size_t length = offsetof(struct broker_request, text) + strlen(first->request.text) + 1;
        if (send(HELPER_CONTROL_FD, &first->request, length, MSG_NOSIGNAL) < 0 && errno == EAGAIN)
            return;
        STAILQ_REMOVE_HEAD(&channel->unsent, link);
        channel->unsent_count--;
    }
}

static void copy_printable(char *into, size_t room, const char *text)
{
    for (size_t i = 0; text && text[i] && i + 1 < room; i++)
        into[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
}

void channel_tell(struct channel *channel, struct message message)
{
    bool is_note =
        message.kind == BROKER_REFUSED || message.kind == BROKER_FAILED || message.kind == BROKER_MASKED;
    if (is_note && channel->unsent_count >= UNSENT_NOTES_MAX)
        return;
    struct unsent_request *last = xalloc(sizeof *last);
    struct broker_request *request = &last->request;
    request->kind = message.kind;
    request->number = message.number;
    request->index = (uint16_t)message.index;
    request->flags = (uint16_t)message.flags;
    copy_printable(request->text, sizeof request->text, message.text);
    copy_printable(request->more, sizeof request->more, message.more);
    STAILQ_INSERT_TAIL(&channel->unsent, last, link);
    channel->unsent_count++;
    channel_flush(channel);
}

void channel_ask(struct channel *channel, struct waiter *waiter, struct message message)
{
    channel->last_number = channel->last_number % UINT32_MAX + 1;
    message.number = waiter->number = channel->last_number;
    LIST_INSERT_HEAD(&channel->waiters, waiter, link);
    channel_tell(channel, message);
}

void channel_forget(struct waiter *waiter)
{
    if (waiter->number)
        LIST_REMOVE(waiter, link);
    waiter->number = 0;
}

void channel_answer(struct channel *channel, const struct broker_command *command)
{
    struct waiter *waiter = LIST_FIRST(&channel->waiters);
    while (waiter && waiter->number != command->number)
        waiter = LIST_NEXT(waiter, link);
    if (!waiter)
        return;
    channel_forget(waiter);
    waiter->answered(waiter->owner, command->kind == BROKER_GO ? NULL : command->text);
}
