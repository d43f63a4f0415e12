#include "unit.h"

#include <string.h>

#include "net/gate/confined/dns.h"
#include "net/gate/confined/inspect.h"

#define GOOD "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define BAD "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

/* The verdict, which must not depend on how the stream is cut. */
static enum inspection inspect(uint16_t port, const void *bytes, size_t length)
{
    static const size_t steps[] = {SIZE_MAX, 1, 7};
    enum inspection verdicts[COUNT(steps)] = {0};
    for (size_t i = 0; i < COUNT(steps); i++) {
        struct inspector inspector = {{"a.test"}, port};
        for (size_t at = 0, part; at < length && verdicts[i] == INSPECTION_CONTINUE; at += part) {
            part = length - at < steps[i] ? length - at : steps[i];
            verdicts[i] = inspector_read(&inspector, (const uint8_t *)bytes + at, part);
        }
        inspector_free(&inspector);
        assert_int_equal(verdicts[i], verdicts[0]);
    }
    return verdicts[0];
}

static void expect(const char *const *streams, enum inspection on_web_port, enum inspection elsewhere)
{
    for (; *streams; streams++)
        if (inspect(80, *streams, strlen(*streams)) != on_web_port ||
            inspect(8080, *streams, strlen(*streams)) != elsewhere)
            fail_msg("wrong verdict on: %s", *streams);
}

TEST(requests_for_the_name_pass)
{
    static const char *const streams[] = {
        GOOD GOOD,
        "\r\nGET / HTTP/1.0\n\n",
        "OPTIONS * HTTP/1.1\r\nhOsT:\tA.Test.:8080 \r\n\r\n",
        "GET http://a.test:80/?u=http://b.test HTTP/1.1\r\nX-Host: b.test\r\n\r\n",
        POST "Content-Length: 32\r\n\r\n" BAD GOOD,
        CHUNKED "20;x=y\r\n" BAD "\r\n0\r\nDigest: 1\r\n\r\n" GOOD,
        NULL,
    };
    expect(streams, INSPECTION_CONTINUE, INSPECTION_CONTINUE);
}

TEST(requests_for_another_name_or_of_doubtful_shape_are_refused)
{
    static const char *const streams[] = {
        BAD,
        GOOD BAD,
        POST "Host: b.test\r\n",
        POST "Content-Length: 1\r\n\r\nx" BAD,
        CHUNKED "1\r\nx\r\n0\r\n\r\n" BAD,
        POST "Upgrade: websocket\r\n\r\n" BAD,
        "GET http://b.test/ HTTP/1.1\r\n",
        "GET http://a.test:1@b.test/ HTTP/1.1\r\n",
        "CONNECT b.test:443 HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\nHost: a.test.b.test\r\n",
        "GET / HTTP/1.1\r\nHost: a.test, b.test\r\n",
        "GET / HTTP/1.1\r\nHost:\r\n",
        "GET / HTTP/1.1\r\nHost : b.test\r\n",
        "GET / HTTP/1.1\r\nX: y\rHost: b.test\r\n",
        POST " .b.test\r\n",
        " " GOOD,
        "GET\t/ HTTP/1.1\r\n",
        "GET / http/1.1\r\n",
        "GET /\1 HTTP/1.1\r\n",
        "SSH-2.0-x / HTTP/1.1\r\nHost: b.test\r\n",
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        POST "Content-Length: +1\r\n",
        POST "Transfer-Encoding: identity\r\n",
        CHUNKED "1\nx",
        CHUNKED "1\r\nxy\r\n",
        GOOD "\201",
        NULL,
    };
    expect(streams, INSPECTION_REFUSED, INSPECTION_REFUSED);
}

TEST(other_protocols_pass_only_on_other_ports_or_after_an_upgrade)
{
    expect((const char *const[]){"\1", "PING\r\n", "GET key\r\n", "\26\1", "PRI * HTTP/2.0\r\n", NULL},
           INSPECTION_REFUSED, INSPECTION_FINISHED);
    expect((const char *const[]){"SSH-2.0-OpenSSH_9.2\r\n", POST "Upgrade: websocket\r\n\r\n\201", NULL},
           INSPECTION_FINISHED, INSPECTION_FINISHED);
}

TEST(a_host_cannot_hide_beyond_what_is_kept_of_a_line)
{
    AUTO_BUF struct buf stream = {0};
    buf_format(&stream, "GET /%05000d HTTP/1.1\r\nCookie: %05000d\r\n", 0, 0);
    assert_int_equal(inspect(80, stream.data, stream.length), INSPECTION_CONTINUE);
    buf_format(&stream, "Host: a.test%1000s\r\n", "b.test");
    assert_int_equal(inspect(80, stream.data, stream.length), INSPECTION_REFUSED);
}

static void add_pair(struct buf *into, size_t number)
{
    buf_add(into, (uint8_t[]){number >> 8, number & 0xff}, 2);
}

/* A hello with one server name extension for each name, in records of at most `cut` bytes. */
static enum inspection inspect_hello(uint16_t port, const char *const *names, size_t padding, size_t cut)
{
    AUTO_BUF struct buf extensions = {0};
    AUTO_BUF struct buf message = {0};
    AUTO_BUF struct buf stream = {0};
    add_pair(&extensions, 21);
    add_pair(&extensions, padding);
    buf_format(&extensions, "%*s", (int)padding, "");
    for (; *names; names++) {
        add_pair(&extensions, 0);
        add_pair(&extensions, strlen(*names) + 5);
        add_pair(&extensions, strlen(*names) + 3);
        buf_add_char(&extensions, 0);
        add_pair(&extensions, strlen(*names));
        buf_add_text(&extensions, *names);
    }
    static const uint8_t fixed[] = {3, 3, [34] = 0, 0, 2, 0x13, 1, 1, 0};
    add_pair(&message, 0x100);
    add_pair(&message, sizeof fixed + 2 + extensions.length);
    buf_add(&message, fixed, sizeof fixed);
    add_pair(&message, extensions.length);
    buf_add(&message, extensions.data, extensions.length);
    for (size_t at = 0, part; at < message.length; at += part) {
        part = message.length - at < cut ? message.length - at : cut;
        buf_add_text(&stream, "\26\3\1");
        add_pair(&stream, part);
        buf_add(&stream, message.data + at, part);
    }
    return inspect(port, stream.data, stream.length);
}

TEST(a_hello_is_judged_whole_however_it_is_cut)
{
    static const char *const same[] = {"A.test", NULL}, *const other[] = {"b.test", NULL};
    static const char *const both[] = {"a.test", "b.test", NULL}, *const neither[] = {NULL};
    for (size_t cut = 1; cut <= 4096; cut *= 8) {
        assert_int_equal(inspect_hello(443, same, 3000, cut), INSPECTION_FINISHED);
        assert_int_equal(inspect_hello(8443, other, 3000, cut), INSPECTION_REFUSED);
        assert_int_equal(inspect_hello(8443, both, 0, cut), INSPECTION_REFUSED);
        assert_int_equal(inspect_hello(443, neither, 0, cut), INSPECTION_REFUSED);
        assert_int_equal(inspect_hello(8443, neither, 0, cut), INSPECTION_FINISHED);
        assert_int_equal(inspect_hello(8443, same, HELLO_LENGTH_MAX, cut), INSPECTION_REFUSED);
    }
}

#define QUERY(name) "\x12\x34\1\0\0\1\0\0\0\0\0\0" name "\0\0\1\0\1"
#define PARSE(text, query) dns_parse((const uint8_t *)(text), sizeof(text) - 1, query)

TEST(queries_are_answered_with_their_own_question)
{
    static const char expected[] = "\x12\x34\x85\x80\0\1\0\1\0\0\0\0\1A\4test\0\0\1\0\1"
                                   "\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\xc6\x13\0\1";
    const struct address address = ADDRESS_IPV4(198, 19, 0, 1);
    struct dns_query query;
    uint8_t reply[DNS_MESSAGE_MAX];
    assert_true(PARSE(QUERY("\1A\4test"), &query));
    assert_string_equal(query.name.text, "a.test");
    assert_int_equal(dns_reply(&query, &address, reply), sizeof expected - 1);
    assert_memory_equal(reply, expected, sizeof expected - 1);
    assert_int_equal(dns_reply(&query, NULL, reply), query.length);
    assert_int_equal(reply[3] & 0xf, 3);
}

TEST(odd_queries_name_no_host)
{
    static const char whole[] = QUERY("\1a\4test");
    struct dns_query query;
    assert_true(PARSE(QUERY("\6a.test"), &query) && !query.name.text[0]);
    assert_true(PARSE(QUERY("\3a\0b\4test"), &query) && !query.name.text[0]);
    assert_false(PARSE(QUERY("\xc0\x0c"), &query));
    for (size_t length = 0; length < sizeof whole - 1; length++)
        assert_false(dns_parse((const uint8_t *)whole, length, &query));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_for_the_name_pass),
        cmocka_unit_test(requests_for_another_name_or_of_doubtful_shape_are_refused),
        cmocka_unit_test(other_protocols_pass_only_on_other_ports_or_after_an_upgrade),
        cmocka_unit_test(a_host_cannot_hide_beyond_what_is_kept_of_a_line),
        cmocka_unit_test(a_hello_is_judged_whole_however_it_is_cut),
        cmocka_unit_test(queries_are_answered_with_their_own_question),
        cmocka_unit_test(odd_queries_name_no_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
