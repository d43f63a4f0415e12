/* library_host SCENARIO: a program that uses libstile as awkward hosts do, in the current folder. It is
 * silent unless a check fails. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stile.h>

#define CHECK(condition) check(condition, __LINE__, #condition, "")
#define THREADS 8

static void check(bool holds, int line, const char *what, const char *detail)
{
    if (!holds) {
        fprintf(stderr, "line %d: %s %s\n", line, what, detail);
        _exit(1);
    }
}

static stile_session *open_in(const char *mode)
{
    char *error;
    stile_session *session = stile_open((const char *const[]){mode, NULL}, &error);
    check(session && !error, __LINE__, "open:", error);
    return session;
}

static void expect(stile_session *session, const char *tool, const char *arguments, stile_status status,
                   const char *text)
{
    stile_call *call = stile_call_new(session, tool, arguments);
    check(stile_call_run(call) == status && strstr(stile_call_text(call), text), __LINE__, text,
          stile_call_json(call));
    stile_call_free(call);
}

static void expect_echo(stile_session *session)
{
    expect(session, "terminal", "{\"command\": \"echo $((6 * 7))\"}", STILE_OK, "42");
}

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

static void *join(pthread_t thread)
{
    void *value = NULL;
    CHECK(pthread_join(thread, &value) == 0);
    return value;
}

static void *run(void *call)
{
    stile_call_run(call);
    return NULL;
}

static void await_file(const char *path)
{
    while (access(path, F_OK) < 0)
        usleep(1000);
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (folder && readdir(folder))
        count++;
    CHECK(folder && closedir(folder) == 0);
    return count;
}

static void results(void)
{
    stile_session *session = open_in("--auto");
    CHECK(strstr(stile_tools(session), "\"read_file\"") && strcmp(stile_version(), STILE_VERSION) == 0);
    stile_call *call =
        stile_call_new(session, "terminal", "{\"command\":\n\"echo x >>once; echo hé; exit 3\"}");
    CHECK(stile_call_run(call) == STILE_OK && stile_call_run(call) == STILE_OK);
    stile_call_cancel(call);
    expect(session, "read_file", "{\"path\": \"missing\"}", STILE_NOT_FOUND, "missing");
    expect(session, "terminal", "{\"command\": \"sleep 60\", \"timeout\": 1}", STILE_TIMEOUT, "timeout");
    stile_close(session);

    struct stat once;
    CHECK(stat("once", &once) == 0 && once.st_size == 2);
    CHECK(stile_call_exit_code(call) == 3 && strstr(stile_call_json(call), "\"stdout\":\"hé\\n\""));
    stile_call_free(call);
}

static void bad_input(void)
{
    char *error, *huge;
    CHECK(!stile_open((const char *const[]){"--no-such-flag", NULL}, &error) &&
          strstr(error, "--no-such-flag"));
    free(error);
    CHECK(!stile_open((const char *const[]){"-C", "absent", NULL}, &error) && strstr(error, "absent"));
    free(error);
    CHECK(!stile_open((const char *const[]){"--help", NULL}, NULL));
    expect(NULL, "terminal", "{}", STILE_FAILED, "no result");

    stile_session *session = open_in("--auto");
    expect(session, "terminal", "{\"command\": ", STILE_INVALID, "not valid JSON");
    expect(session, "terminal", "{\"command\": \"\xff\"}", STILE_INVALID, "not valid JSON");
    expect(session, "terminal", "{\"command\": \"a\\u0000\"}", STILE_INVALID, "\\u0000");
    expect(session, "terminal", "[]", STILE_INVALID, "object");
    expect(session, "terminal", NULL, STILE_INVALID, "command");
    expect(session, "\xff", "{}", STILE_INVALID, "UTF-8");
    CHECK(asprintf(&huge, "{\"path\": \"big\", \"content\": \"%*s\"}", 17 << 20, "") > 0);
    expect(session, "write_file", huge, STILE_INVALID, "16 MiB");
    free(huge);
    expect_echo(session);
    stile_close(session);
    stile_close(NULL);
}

/* Each call ends only once all have started, and must get its own output. */
static void *meet(void *session)
{
    char arguments[256], name[32];
    snprintf(name, sizeof name, "thread%d", gettid());
    snprintf(arguments, sizeof arguments,
             "{\"command\": \"touch /tmp/%s; until set -- /tmp/thread*; [ $# = %d ]; do sleep 0.01; done; "
             "echo %s\"}",
             name, THREADS, name);
    expect(session, "terminal", arguments, STILE_OK, name);
    for (int i = 0; i < 10; i++)
        expect_echo(session);
    return NULL;
}

static void threads(void)
{
    pthread_t all[THREADS];
    stile_session *session = open_in("--auto");
    for (size_t i = 0; i < THREADS; i++)
        all[i] = start(meet, session);
    for (size_t i = 0; i < THREADS; i++)
        join(all[i]);
    stile_close(session);
}

static void cancel(void)
{
    stile_session *session = open_in("--auto");
    stile_call *early = stile_call_new(session, "terminal", "{\"command\": \"touch never\"}");
    stile_call_cancel(early);
    CHECK(stile_call_run(early) == STILE_CANCELLED && access("never", F_OK) < 0);

    stile_call *call =
        stile_call_new(session, "terminal", "{\"command\": \"echo begun; touch up; sleep 600\"}");
    pthread_t thread = start(run, call);
    await_file("up");
    CHECK(pthread_cancel(thread) == 0);
    stile_call_cancel(call);
    join(thread);
    CHECK(stile_call_run(call) == STILE_CANCELLED && strstr(stile_call_text(call), "begun"));
    expect_echo(session);
    stile_call_free(early);
    stile_call_free(call);
    stile_close(session);
}

struct judge {
    stile_session *session;
    stile_answer answer;
    int asked;
};

static stile_answer judge(void *context, const stile_question *question)
{
    struct judge *state = context;
    CHECK(gettid() == getpid() && stile_question_offers_session(question));
    CHECK(strstr(stile_question_subject(question), "touch made") && *stile_question_access(question));
    expect(state->session, "read_file", "{\"path\": \"made\"}", STILE_NOT_FOUND, "made");
    state->asked++;
    return state->answer;
}

static void approval(void)
{
    static const char touch[] = "{\"command\": \"touch made\"}";
    struct judge state = {open_in("--ask"), STILE_DENY, 0};
    expect(state.session, "terminal", touch, STILE_DENIED, "denied");
    stile_set_approver(state.session, judge, &state);
    expect(state.session, "terminal", touch, STILE_DENIED, "denied");
    state.answer = (stile_answer)3;
    expect(state.session, "terminal", touch, STILE_DENIED, "denied");
    state.answer = STILE_ALLOW_ONCE;
    expect(state.session, "terminal", touch, STILE_OK, "");
    CHECK(state.asked == 3 && unlink("made") == 0);
    state.answer = STILE_ALLOW_SESSION;
    expect(state.session, "terminal", touch, STILE_OK, "");
    expect(state.session, "terminal", touch, STILE_OK, "");
    CHECK(state.asked == 4);
    stile_close(state.session);
}

static void *open_and_use(void *unused)
{
    (void)unused;
    stile_session *session = open_in("--auto");
    expect_echo(session);
    return session;
}

static void opener_exits(void)
{
    stile_session *session = join(start(open_and_use, NULL));
    expect_echo(session);
    stile_close(session);
}

static void do_nothing(int number)
{
    (void)number;
}

static void signals(void)
{
    struct sigaction action = {.sa_handler = do_nothing};
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR && signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    CHECK(sigprocmask(SIG_SETMASK, &mask, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL) == 0);

    stile_session *session = open_and_use(NULL);
    expect(session, "terminal", "{\"command\": \"sleep 9 & kill $!; wait $!; echo end$?\"}", STILE_OK,
           "end143");
    stile_close(session);
    CHECK(!stile_open((const char *const[]){"--no-such-flag", NULL}, NULL));

    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL) == 0);
    CHECK(signal(SIGCHLD, SIG_DFL) == SIG_IGN && signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    CHECK(sigprocmask(SIG_SETMASK, NULL, &mask) == 0 && sigismember(&mask, SIGTERM) &&
          !sigismember(&mask, SIGINT));
}

/* The test ends the keeper, which is this process's only child, once `up` exists. */
static void keeper_dies(void)
{
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    stile_session *session = open_in("--auto");
    expect(session, "terminal", "{\"command\": \"touch up; sleep 600\"}", STILE_FAILED, "keeper has ended");
    CHECK(wait(NULL) > 0);
    expect(session, "terminal", "{\"command\": \"true\"}", STILE_FAILED, "keeper has ended");
    stile_close(session);
}

static void leaves_nothing(void)
{
    int ends[2], before = count_entries("/proc/self/fd"), tasks = count_entries("/proc/self/task");
    char byte;
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    stile_session *session = open_and_use(NULL);
    /* End-of-file: the keeper did not inherit the pipe. */
    CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0 && close(ends[0]) == 0);
    CHECK(count_entries("/proc/self/task") == tasks);
    stile_close(session);
    CHECK(!stile_open((const char *const[]){"--no-such-flag", NULL}, NULL));
    CHECK(count_entries("/proc/self/fd") == before && waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void closed_streams(void)
{
    CHECK(close(STDIN_FILENO) == 0 && close(STDOUT_FILENO) == 0);
    stile_session *session = open_and_use(NULL);
    CHECK(fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
    stile_close(session);
}

static void forks(void)
{
    stile_session *session = open_in("--auto");
    pid_t closer = fork();
    if (closer == 0) {
        stile_close(session);
        _exit(0);
    }
    CHECK(waitpid(closer, NULL, 0) == closer);
    expect_echo(session);

    /* This one holds the session's socket until the parent has closed the session. */
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    pid_t holder = fork();
    if (holder == 0)
        _exit(close(ends[1]) || read(ends[0], &byte, 1));
    stile_close(session);
    CHECK(close(ends[1]) == 0 && wait(NULL) == holder);
}

static atomic_long allocations_left;

static void *scarce(size_t size)
{
    return allocations_left-- > 0 ? malloc(size) : NULL;
}

/* Memory runs out at one point after another, until there is enough for a whole call. */
static void out_of_memory(void)
{
    stile_status status = STILE_FAILED;
    long limit = 0;
    json_set_alloc_funcs(scarce, free);
    for (; status != STILE_NOT_FOUND; limit += 1 + limit / 8) {
        allocations_left = limit;
        stile_session *session = stile_open(NULL, NULL);
        allocations_left = limit / 8;
        stile_call *call = stile_call_new(session, "read_file", "{\"path\": \"missing\"}");
        status = stile_call_run(call);
        CHECK(status != STILE_OK && *stile_call_text(call) && *stile_call_json(call) == '{');
        stile_call_free(call);
        stile_close(session);
    }
    CHECK(limit > 100);
}

static void count_bytes(void *context, int stream, const void *bytes, size_t length)
{
    CHECK(stream == 2 && memchr(bytes, 0, length));
    *(size_t *)context += length;
}

static void operations(void)
{
    static unsigned char input[3000001];
    for (size_t i = 0; i < sizeof input; i++)
        input[i] = (unsigned char)(i * 7);
    stile_session *session = open_in("--auto");
    size_t length = 0;
    stile_call *call = stile_operation_new(session, "exec", "{\"argv\": [\"cat\"]}");
    stile_call_set_input(call, input, sizeof input);
    check(stile_call_run(call) == STILE_OK, __LINE__, "exec", stile_call_json(call));
    const void *output = stile_call_output(call, 1, &length);
    CHECK(length == sizeof input && memcmp(output, input, length) == 0);
    CHECK(stile_call_output(call, 2, &length) && length == 0);
    stile_call_free(call);

    call = stile_operation_new(session, "exec",
                               "{\"argv\": [\"sh\", \"-c\", \"head -c 200000 /dev/zero >&2; exit 3\"]}");
    stile_call_set_receiver(call, count_bytes, &length);
    CHECK(stile_call_run(call) == STILE_OK && stile_call_exit_code(call) == 3 && length == 200000);
    stile_call_free(call);

    expect(session, "exec", "{\"argv\": [\"true\"]}", STILE_INVALID, "unknown tool");
    CHECK(!strstr(stile_tools(session), "\"exec\""));
    stile_close(session);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"results", results},
        {"bad_input", bad_input},
        {"threads", threads},
        {"cancel", cancel},
        {"approval", approval},
        {"opener_exits", opener_exits},
        {"signals", signals},
        {"keeper_dies", keeper_dies},
        {"leaves_nothing", leaves_nothing},
        {"closed_streams", closed_streams},
        {"forks", forks},
        {"out_of_memory", out_of_memory},
        {"operations", operations},
    };
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
