#include "unit.h"

#include <string.h>

#include "audit/redact.h"
#include "base/alloc.h"

#define X REDACTED

static void expect(const char *text, const char *wanted)
{
    AUTO_BUF struct buf got = {0};
    redact_text(&got, text, strlen(text));
    assert_string_equal(buf_text(&got), wanted);
}

static void expect_json(const char *text, size_t allowance, const char *wanted)
{
    AUTO_JSON json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    AUTO_JSON json_t *redacted = redact_json(value, allowance);
    AUTO_BUF struct buf got = {0};
    json_add_compact(&got, redacted);
    assert_string_equal(buf_text(&got), wanted);
}

TEST(secrets_go_and_the_command_stays)
{
    static const char *const cases[][2] = {
        {"API_TOKEN=abc make", "API_TOKEN=" X " make"},
        {"export DB_PASSWORD='a b'; ls", "export DB_PASSWORD='" X "'; ls"},
        {"PGPASSWORD=\"a\\\" b\" psql", "PGPASSWORD=\"" X "\" psql"},
        {"AWS_SECRET_ACCESS_KEY=a/b+c aws s3 ls", "AWS_SECRET_ACCESS_KEY=" X " aws s3 ls"},
        {"SECRET_KEY_BASE=f00&&ls", "SECRET_KEY_BASE=" X "&&ls"},
        {"env \"PASS=a b\" ls", "env \"PASS=" X "\" ls"},
        {"bash -c 'TOKEN=x make all'", "bash -c 'TOKEN=" X " make all'"},
        {"x --password=p --token t --api-key 'k k' y",
         "x --password=" X " --token " X " --api-key '" X "' y"},
        {"curl -H 'Authorization: Basic YTpi' u", "curl -H 'Authorization: " X "' u"},
        {"curl -H \"X-Api-Key: k\" u", "curl -H \"X-Api-Key: " X "\" u"},
        {"curl -H 'Cookie: a=1; b=2' u", "curl -H 'Cookie: " X "' u"},
        {"curl -H 'X: Bearer abc123def' u", "curl -H 'X: Bearer " X "' u"},
        {"curl -su me:pw u", "curl -su me:" X " u"},
        {"curl -ume:pw u", "curl -ume:" X " u"},
        {"curl --user 'me:p w' u", "curl --user 'me:" X "' u"},
        {"curl --user=me:pw u", "curl --user=me:" X " u"},
        {"git clone https://me:p@ss@h.test/r", "git clone https://me:" X "@h.test/r"},
        {"git clone https://t0ken@h.test/r", "git clone https://" X "@h.test/r"},
        {"redis://:pw@h:1", "redis://:" X "@h:1"},
        {"'http://h/?a=1&access_token=t&key=a1b2c3&z=2'", "'http://h/?a=1&access_token=" X "&key=" X "&z=2'"},
        {"-d '{\"clientSecret\": \"s s\", \"a\": 1}'", "-d '{\"clientSecret\": \"" X "\", \"a\": 1}'"},
        {"-d \"{\\\"token\\\":\\\"t\\\"}\" u", "-d \"{\\\"token\\\":\\\"" X "\\\"}\" u"},
        {"{\"password\":\"p\",\"a\":\"b\"}", "{\"password\":\"" X "\",\"a\":\"b\"}"},
        {"password = 'p'\npasswd: q r\nls", "password = '" X "'\npasswd: " X "\nls"},
        {"mysql -uroot -pa@b db", "mysql -uroot -p" X " db"},
        {"sshpass -p pw ssh -p 22 h", "sshpass -p " X " ssh -p 22 h"},
        {"docker login -u me -p pw; mkdir -p d", "docker login -u me -p " X "; mkdir -p d"},
        {"aws configure set aws_secret_access_key k", "aws configure set aws_secret_access_key " X},
        {"echo ghp_0000000000fake0000000000 >f", "echo ghp_" X " >f"},
        {"x=sk-fake-0000000000000000 y", "x=sk-" X " y"},
        {"'-----BEGIN EC PRIVATE KEY-----\nAA+/\n-----END'", "'-----BEGIN EC PRIVATE KEY-----" X "-----END'"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect(cases[i][0], cases[i][1]);
}

TEST(ordinary_commands_are_untouched)
{
    static const char *const cases[] = {
        "",
        "CC=clang make -j2 && mkdir -p a/b",
        "grep -rn API_KEY src; grep \"password=\" f; rm x; echo \"done\"",
        "sort --key=2 -u f",
        "python3 -c 'sorted(a, key=len); f(max_tokens=5); token == 1'",
        "docker login --password-stdin --token-file f",
        "docker run -u 1000:1000 -p 80:80 image",
        "git clone ssh://git@h.test:22/r; curl http://h:80/a@b",
        "PWD=/a; TOKEN=$OTHER; SECRET=\"${OTHER}\"",
        "TOKEN=$(cat f) PASSWORD=\"`id`\" make",
        "psql --no-password db; mysql -p db",
        "cat src/token: auth::login task-runner-with-a-long-name",
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect(cases[i], cases[i]);
}

TEST(a_secret_does_not_hide_a_command)
{
    expect("TOKEN=\"a$(rm x)\"; ls", "TOKEN=\"" X "$(rm x)\"; ls");
    expect("TOKEN='a\nrm x", "TOKEN='" X "\nrm x");
    expect("echo token: a; rm x", "echo token: " X "; rm x");
    expect("bash -c 'TOKEN=a;rm x'", "bash -c 'TOKEN=" X ";rm x'");
}

TEST(arrays_are_read_as_a_command)
{
    expect_json("[\"x\",\"--password\",\"a b;c\",\"y\"]", KIB, "[\"x\",\"--password\",\"" X "\",\"y\"]");
    expect_json("[\"env\",\"TOKEN=a b\",\"y\"]", KIB, "[\"env\",\"TOKEN=" X "\",\"y\"]");
    expect_json("[\"sh\",\"-c\",\"TOKEN=a b\"]", KIB, "[\"sh\",\"-c\",\"TOKEN=" X " b\"]");
    expect_json("[\"/bin/sshpass\",\"-p\",\"a\"]", KIB, "[\"/bin/sshpass\",\"-p\",\"" X "\"]");
    expect_json("[\"curl\",\"-u\",\"a:b\"]", KIB, "[\"curl\",\"-u\",\"a:" X "\"]");
    expect_json("{\"a\":{\"token\":\"t\",\"n\":1}}", KIB, "{\"a\":{\"token\":\"" X "\",\"n\":1}}");
}

TEST(long_values_keep_both_ends)
{
    expect_json("\"abcdefghijklmnop\"", 16, "\"abcd[8 bytes left out]mnop\"");
    expect_json("[1,2,3,4]", 24, "[1,2,\"[2 more left out]\"]");
}

/* A quadratic pass over any of these would outlast the test's time limit. */
TEST(repetition_is_cheap)
{
    static const char *const units[] = {"a://", "key=", "token=$", "key='", "-u ", "a ", "-----BEGIN ", "a"};
    for (size_t i = 0; i < COUNT(units); i++) {
        AUTO_BUF struct buf text = {0}, got = {0};
        while (text.length < MIB)
            buf_add_text(&text, units[i]);
        buf_add_text(&text, "\nTOKEN=t");
        redact_text(&got, text.data, text.length);
        assert_string_equal(got.data + got.length - strlen(X), X);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_go_and_the_command_stays), cmocka_unit_test(ordinary_commands_are_untouched),
        cmocka_unit_test(a_secret_does_not_hide_a_command), cmocka_unit_test(arrays_are_read_as_a_command),
        cmocka_unit_test(long_values_keep_both_ends),       cmocka_unit_test(repetition_is_cheap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
