#include "unit.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "net/dial.h"
#include "net/gate/request.h"

static const struct ranges none = {0};

static const char *refusal(const char *text, const struct ranges *own, const struct ranges *allowed)
{
    struct address address;
    if (!address_parse(text, &address))
        fail_msg("%s is not read as an address", text);
    const char *kind = address_refusal(&address, own, allowed);
    return kind ? kind : "public";
}

TEST(no_metadata_address_counts_as_private)
{
    static const char *const texts[] = {"10.1.2.3",     "100.100.100.201", "100.100.100.200", "fd00:ec2::254",
                                        "fd20:ce::254", "169.254.169.254", "127.0.0.1",       "8.8.8.8"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct address address;
        assert_true(address_parse(texts[i], &address));
        assert_int_equal(address_is_private(&address), i < 2);
    }
}

TEST(addresses_are_judged_in_every_spelling)
{
    static const struct {
        const char *kind, *spellings[16];
    } cases[] = {
        {"loopback",
         {"127.0.0.1", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.255.255.255", "0", "0.1.2.3",
          "::", "::1", "[::1]", "::ffff:127.0.0.1", "::FFFF:7f00:1", "64:ff9b::7f00:1", "2002:7f00:1::1"}},
        {"metadata",
         {"100.100.100.200", "169.254.169.254", "0xa9fea9fe", "0251.0376.0251.0376", "169.254.43518",
          "::ffff:a9fe:a9fe", "64:ff9b::169.254.169.254", "2002:a9fe:a9fe::", "168.63.129.16"}},
        {"private",
         {"10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255", "192.168.0.1", "100.64.0.0",
          "100.100.100.201", "100.127.255.255", "fc00::", "fd00:ec2::254", "fec0::1"}},
        {"link-local", {"169.254.0.1", "169.254.170.2", "fe80::1", "febf::1"}},
        {"multicast", {"224.0.0.1", "239.255.255.255", "ff02::1"}},
        {"reserved",
         {"192.0.0.192", "192.0.2.1", "198.18.0.1", "198.19.255.255", "203.0.113.1", "255.255.255.255",
          "::127.0.0.1", "::ffff:0:7f00:1", "64:ff9b:1::1", "100::1", "2001::1", "2001:db8::1", "4000::"}},
        {"public",
         {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "128.0.0.0",
          "172.15.255.255", "172.32.0.0", "198.20.0.0", "223.255.255.255", "::ffff:11.0.0.1",
          "64:ff9b::b00:1", "2002:b00:1::", "2001:200::1", "2a00::1"}},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (const char *const *text = cases[i].spellings; *text; text++)
            if (!strstr(refusal(*text, &none, &none), cases[i].kind))
                fail_msg("%s is %s, not %s", *text, refusal(*text, &none, &none), cases[i].kind);
}

TEST(own_and_allowed_ranges_apply_to_every_spelling)
{
    AUTO_NET_CONFIG struct net_config own = {0};
    AUTO_NET_CONFIG struct net_config allowed = {0};
    struct error error;
    assert_int_equal(net_config_allow_address(&own, "11.0.0.1", &error), 0);
    assert_int_equal(net_config_allow_address(&allowed, "10.1.2.3/15", &error), 0);
    assert_string_equal(refusal("64:ff9b::b00:1", &own.addresses, &none), "an address of this machine");
    assert_string_equal(refusal("11.0.0.1", &own.addresses, &own.addresses), "public");
    assert_string_equal(refusal("::ffff:10.0.0.0", &none, &allowed.addresses), "public");
    assert_string_equal(refusal("10.2.0.0", &none, &allowed.addresses), "a private address");
    assert_int_equal(net_config_allow_address(&allowed, "::/0", &error), 0);
    assert_string_equal(refusal("fd00::1", &none, &allowed.addresses), "public");
    assert_string_equal(refusal("127.0.0.1", &none, &allowed.addresses), "a loopback address");
}

TEST(bad_settings_are_refused_and_change_nothing)
{
    static const struct {
        int (*add)(struct net_config *, const char *, struct error *);
        const char *values[24];
    } cases[] = {
        {net_config_allow_host, {"",           ".",
                                 "*",          "*.",
                                 "a..b",       ".a",
                                 "a.*.b",      "*a.b",
                                 "-a.b",       "a b",
                                 "a/b",        "a:",
                                 "a:0",        "a:65536",
                                 "a:+1",       "a:1:2",
                                 "1.2.3.4",    "0x7f.1",
                                 "[::1]:80",   "a.123",
                                 "LOCALHOST.", "b\303\274cher.test",
                                 "a\n"}},
        {net_config_allow_address,
         {"", "10", "10.1/8", "010.0.0.1", "10.0.0.0/", "10.0.0.0/33", "::/129", "a.b"}},
        {net_config_publish, {"", "0", "65536", "80 ", "-1", "1:2"}},
        {net_config_proxy, {"", "https://a", "http://", "a:0", "http://a/path", "http://a\r\nb"}},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (const char *const *text = cases[i].values; *text; text++) {
            struct net_config config = {0};
            struct error error;
            if (cases[i].add(&config, *text, &error) != -EINVAL)
                fail_msg("'%s' was accepted", *text);
            assert_null(strchr(error.cause, '\n'));
            assert_false(config.hosts || config.addresses.items || config.publish.items || config.proxy.host);
        }
}

TEST(rules_match_whole_labels_and_their_own_ports)
{
    static const char *const rules[] = {"Exact.Test.", "*.wild.test", "ssh.test:22"};
    static const struct {
        const char *name;
        uint16_t port;
        bool listed;
    } cases[] = {
        {"exact.test", 80, true},     {"EXACT.test.", 443, true},   {"exact.test", 22, false},
        {"a.exact.test", 80, false},  {"inexact.test", 80, false},  {"exact.test.evil", 80, false},
        {"a.b.wild.test", 443, true}, {"wild.test", 443, false},    {"awild.test", 443, false},
        {".wild.test", 443, false},   {"a/.wild.test", 443, false}, {"ssh.test", 22, true},
        {"ssh.test", 443, false},
    };
    AUTO_NET_CONFIG struct net_config config = {0};
    struct error error;
    for (size_t i = 0; i < COUNT(rules); i++)
        assert_int_equal(net_config_allow_host(&config, rules[i], &error), 0);
    for (size_t i = 0; i < COUNT(cases); i++)
        if (net_config_lists(&config, cases[i].name, cases[i].port) != cases[i].listed)
            fail_msg("%s:%u", cases[i].name, cases[i].port);
}

TEST(a_plan_holds_only_addresses_that_passed_and_alternates_families)
{
    static const char *const resolved[] = {"169.254.169.254", "2a00::1", "2a00::2", "::1", "11.0.0.1"};
    static const char *const planned[] = {"2a00::1", "11.0.0.1", "2a00::2"};
    const struct net_config config = {0};
    struct resolution resolution = {.host.count = COUNT(resolved)};
    struct dial dial;
    struct error error;
    for (size_t i = 0; i < COUNT(resolved); i++)
        assert_true(address_parse(resolved[i], &resolution.host.items[i]));
    assert_int_equal(dial_plan(&dial, &config, "a.test", 80, &resolution, &error), 0);
    assert_int_equal(dial.count, COUNT(planned));
    for (size_t i = 0; i < COUNT(planned); i++)
        assert_string_equal(address_format(&dial.addresses[i]).text, planned[i]);
    resolution.host.count = 1;
    assert_int_equal(dial_plan(&dial, &config, "a.test", 80, &resolution, &error), -EACCES);
    assert_non_null(strstr(error.cause, "metadata"));
}

static void a_request_of_the_gate_passes_only_within_its_ranges(void **state)
{
    static const struct {
        struct gate_request request;
        bool before_ready, after_ready;
    } cases[] = {
        {{0}, false, false},
        {{REQUEST_KIND_END}, false, false},
        {{REQUEST_READY}, true, false},
        {{REQUEST_FAILED, CONFINE_FILTER, EPERM}, true, false},
        {{REQUEST_FAILED, CONFINE_STEP_COUNT, EPERM}, false, false},
        {{REQUEST_LOOKUP, GATE_LOOKUPS_MAX - 1, LOOKUP_OTHER, {"a.test"}}, false, true},
        {{REQUEST_LOOKUP, GATE_LOOKUPS_MAX}, false, false},
        {{REQUEST_LOOKUP, 0, LOOKUP_TYPE_COUNT}, false, false},
        {{REQUEST_LOOKUP, 0, 0, {"A.test"}}, false, false},
        {{REQUEST_LOOKUP, 0, 0, {"a.test."}}, false, false},
        {{REQUEST_LOOKUP, 0, 0, {"a.test\0b"}}, false, false},
        {{REQUEST_ATTEMPT, UINT32_MAX, UINT16_MAX}, false, true},
        {{REQUEST_ATTEMPT, 0, 0, {"a.test"}}, false, false},
        {{REQUEST_ENDED, GATE_CONNECTIONS_MAX - 1, REFUSAL_COUNT - 1}, false, true},
        {{REQUEST_ENDED, GATE_CONNECTIONS_MAX}, false, false},
        {{REQUEST_ENDED, 0, REFUSAL_COUNT}, false, false},
        {{REQUEST_FLUSHED, 1, 2}, false, false},
    };
    struct gate_request read, endless = {REQUEST_LOOKUP};
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(gate_request_read(&cases[i].request, sizeof read, false, &read),
                         cases[i].before_ready);
        assert_int_equal(gate_request_read(&cases[i].request, sizeof read, true, &read),
                         cases[i].after_ready);
    }
    /* A name that fills its field, and is a host name with a final dot. */
    for (size_t i = 0; i < sizeof endless.name.text; i++)
        endless.name.text[i] = i % 2 ? '.' : 'a';
    assert_false(gate_request_read(&endless, sizeof endless, true, &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_metadata_address_counts_as_private),
        cmocka_unit_test(addresses_are_judged_in_every_spelling),
        cmocka_unit_test(own_and_allowed_ranges_apply_to_every_spelling),
        cmocka_unit_test(bad_settings_are_refused_and_change_nothing),
        cmocka_unit_test(rules_match_whole_labels_and_their_own_ports),
        cmocka_unit_test(a_plan_holds_only_addresses_that_passed_and_alternates_families),
        cmocka_unit_test(a_request_of_the_gate_passes_only_within_its_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
