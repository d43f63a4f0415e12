/* Reads the commands at the start of a git-receive-pack request, as gitprotocol-pack(5) describes them. */
#pragma once

#include "model/broker_config.h"
#include "net/broker/confined/http.h"

/* A zeroed one is at the start of a request. */
struct push {
    size_t offset; /* of the next pkt-line */
    struct strv refs;
    bool wants_report, wants_sideband, has_options, in_options;
    char *refusal; /* the first reason for which it is not allowed */
};

/* `held` is all of the body so far. After READING_DONE, `refusal` is the verdict. READING_BAD sets it too. */
enum reading push_read(struct push *push, const struct broker_config *config, const struct buf *held);
/* The body of an answer that git shows as a rejection of each ref. */
void push_add_rejection(const struct push *push, struct buf *into);
void push_free(struct push *push);
