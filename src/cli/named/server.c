/* Each worker thread waits in accept, serves one connection, and waits again. A worker that takes the last
 * free place starts another, so a call never waits for a thread to be made. The first thread only waits for
 * the end. */
#include "cli/named/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sodium.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/process.h"
#include "cli/front.h"
#include "cli/named/protocol.h"
#include "cli/named/registry.h"
#include "cli/named/serve.h"
#include "cli/options.h"
#include "cli/stop.h"
#include "session/git_variables.h"

#define STEP "start the session"
#define RECORD_VERSION 1
/* Further clients wait their turn. */
#define CALLS_MAX 64
#define REPORT_FD 3
/* How often it looks whether it is idle, at the least. */
#define TICK_MAX (10 * SECOND)
#define TICKS_PER_IDLE 4
#define ACCEPT_RETRY_MILLISECONDS 50
/* For cancelled calls to send their results, and then for the whole process to end. */
#define CLOSING_GRACE (5 * SECOND)
#define STOP_PATIENCE (30 * SECOND)

struct worker {
    struct named_server *server;
    pthread_t thread;
    int socket; /* the connection that it serves, or -1 */
};

struct named_server {
    struct served served;
    struct registration registration;

    pthread_mutex_t lock; /* for the rest */
    struct worker workers[CALLS_MAX];
    size_t started, busy;
    int64_t last_active;
    bool closing;
};

static void *work(void *context);

/* With the lock held. */
static int add_worker(struct named_server *server)
{
    struct worker *worker = &server->workers[server->started];
    *worker = (struct worker){server, .socket = -1};
    int code = pthread_create(&worker->thread, NULL, work, worker);
    server->started += code == 0;
    return -code;
}

static bool take_connection(struct worker *worker, int socket)
{
    struct named_server *server = worker->server;
    pthread_mutex_lock(&server->lock);
    bool open = !server->closing;
    if (open && socket >= 0) {
        worker->socket = socket;
        /* Without a further worker, the next client only waits. */
        if (++server->busy == server->started && server->started < CALLS_MAX)
            add_worker(server);
    }
    pthread_mutex_unlock(&server->lock);
    return open;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct named_server *server = worker->server;
    for (;;) {
        AUTO_CLOSE int socket = accept4(server->registration.listener, NULL, NULL, SOCK_CLOEXEC);
        bool open = take_connection(worker, socket);
        if (socket < 0 && !open)
            return NULL;
        if (socket < 0)
            poll(NULL, 0, ACCEPT_RETRY_MILLISECONDS);
        if (socket < 0 || !open)
            continue;
        serve_connection(&server->served, socket);
        pthread_mutex_lock(&server->lock);
        worker->socket = -1;
        server->busy--;
        server->last_active = clock_now();
        pthread_mutex_unlock(&server->lock);
    }
}

static void await_end(struct named_server *server, int stop_fd, int64_t idle)
{
    int64_t tick = idle ? MIN(idle / TICKS_PER_IDLE, TICK_MAX) : TICK_MAX;
    for (bool had_jobs = false, expired = false; !expired && registry_is_published(&server->registration);) {
        if (poll(&(struct pollfd){stop_fd, POLLIN}, 1, clock_poll_timeout(clock_now() + tick)) > 0)
            return;
        pthread_mutex_lock(&server->lock);
        bool has_jobs = session_has_jobs(server->served.session);
        if (server->busy || has_jobs || had_jobs)
            server->last_active = clock_now();
        server->closing = expired = idle && clock_now() - server->last_active >= idle;
        pthread_mutex_unlock(&server->lock);
        had_jobs = has_jobs;
    }
}

/* Returns whether any connection was still being served. */
static bool shut_connections(struct named_server *server, int how)
{
    pthread_mutex_lock(&server->lock);
    server->closing = true;
    for (size_t i = 0; i < server->started; i++)
        if (server->workers[i].socket >= 0)
            shutdown(server->workers[i].socket, how);
    bool busy = server->busy;
    pthread_mutex_unlock(&server->lock);
    return busy;
}

static void wind_down(struct named_server *server)
{
    registry_withdraw(&server->registration);
    for (int64_t deadline = clock_now() + CLOSING_GRACE;
         shut_connections(server, SHUT_RD) && clock_now() < deadline;)
        poll(NULL, 0, 1);
    /* A client that reads nothing must not keep the session from ending. */
    shut_connections(server, SHUT_RDWR);
    for (size_t i = 0; i < server->started; i++)
        pthread_join(server->workers[i].thread, NULL);
}

static json_t *describe(const struct named_server *server, int64_t idle)
{
    static const char *const modes[] = {[MODE_SAFE] = "safe", [MODE_ASK] = "ask", [MODE_AUTO] = "auto"};
    char when[32];
    struct tm parts;
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    return json_pack("{si ss so ss ss so}", "version", RECORD_VERSION, "stile", STILE_VERSION, "workspace",
                     json_text(session_workspace(server->served.session)->path), "mode",
                     modes[server->served.policy->mode], "started", when, "idle_seconds",
                     idle ? json_real((double)idle / SECOND) : json_null());
}

/* The workspace is opened before the name is claimed, since that checks where the state directory lies. */
static int open_server(struct named_server *server, const char *name, int64_t idle, struct error *error)
{
    struct served *served = &server->served;
    int r;
    if (sodium_init() < 0)
        return error_set(error, EIO, STEP, "libsodium cannot be initialised");
    if ((r = front_open(served->policy, SESSION_WARM, &served->session, error)) < 0 ||
        (r = registry_claim(name, &server->registration, error)) < 0 ||
        (r = session_prove(served->session, error)) < 0)
        return r;
    AUTO_JSON json_t *record = describe(server, idle);
    if ((r = registry_publish(&server->registration, record, error)) < 0)
        return r;
    pthread_mutex_lock(&server->lock);
    server->last_active = clock_now();
    r = add_worker(server);
    pthread_mutex_unlock(&server->lock);
    return r < 0 ? error_from(error, r, STEP, "cannot start a thread") : 0;
}

static void forget_variables(const struct policy *policy, const char *const *names)
{
    for (; *names; names++)
        if (!serve_policy_names(policy, *names))
            unsetenv(*names);
}

/* Lets go of all that ties it to its starter. A pipe that it kept would hold up whoever waits for that to
 * close. Afterwards `report` is REPORT_FD. */
static int detach(int report, const struct policy *policy, struct error *error)
{
    if (report != REPORT_FD && dup3(report, REPORT_FD, O_CLOEXEC) < 0)
        _exit(EXIT_REFUSED);
    if (close_range(REPORT_FD + 1, ~0U, 0) < 0 || setsid() < 0 || chdir("/") < 0)
        return error_system(error, STEP, "cannot detach from the caller");
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (null < 0 || dup2(null, stream) < 0)
            return error_system(error, STEP, "cannot open /dev/null");
    signal(SIGTERM, SIG_DFL);
    /* Each client brings its own. */
    forget_variables(policy, protocol_terminal_variables);
    /* The flags of the make that starts the session, such as -n, are not for later calls. */
    forget_variables(policy, (const char *const[]){"MAKEFLAGS", NULL});
    /* git gives a hook the author and the time of one commit. They must not be those of all later ones. */
    static const char *const of_one_commit[] = {"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE",
                                                "GIT_CONFIG_PARAMETERS", NULL};
    if (getenv(INDEX_VARIABLE))
        forget_variables(policy, of_one_commit);
    return 0;
}

static int keep_session(int report, const char *name, const struct policy *policy, int64_t idle)
{
    struct named_server server = {.served = {.policy = policy, .umask = umask(0)},
                                  .registration = {name, -1, -1, -1},
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    struct error error = {0};
    umask(server.served.umask);
    int r = detach(report, policy, &error);
    AUTO_CLOSE int stop = r < 0 ? r : stop_watch(&error);
    r = stop < 0 ? stop : open_server(&server, name, idle, &error);
    if (r == 0)
        error = (struct error){0};
    /* If the starter was interrupted, nobody knows of this session. */
    bool reported = fd_write_all(REPORT_FD, &error, sizeof error) == 0;
    close(REPORT_FD);
    if (r == 0 && reported)
        await_end(&server, stop, idle);
    wind_down(&server);
    front_close(server.served.session);
    registry_release(&server.registration);
    return r < 0 ? EXIT_REFUSED : 0;
}

int server_start(const char *name, const struct policy *policy, int64_t idle, struct error *error)
{
    int ends[2], r = registry_check_name(name, error);
    if (r < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, STEP, "cannot make a pipe");
    pid_t child = fork();
    if (child == 0)
        _exit(keep_session(ends[1], name, policy, idle));
    AUTO_CLOSE int report = ends[0];
    fd_close(&ends[1]);
    if (child < 0)
        return error_system(error, STEP, "cannot start a process");
    _Static_assert(sizeof *error <= PIPE_BUF, "the report is written in one piece");
    bool heard = TEMP_FAILURE_RETRY(read(report, error, sizeof *error)) == sizeof *error;
    if (heard && !error->code)
        return 0;
    (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (heard)
        return error_negative(error->code);
    registry_forget_dead();
    return error_set(error, ESRCH, STEP, "its process died before it was ready");
}

static bool has_ended(int process, int64_t patience)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){process, POLLIN}, 1, (int)(patience / MILLISECOND))) > 0;
}

int server_stop(const char *name, struct error *error)
{
    AUTO_CLOSE int process = registry_find_process(name, error);
    if (process < 0)
        return process;
    int r = pidfd_signal(process, SIGTERM);
    if (r == 0)
        r = pidfd_signal(process, SIGCONT);
    if (r == 0 && !has_ended(process, STOP_PATIENCE) && (r = pidfd_signal(process, SIGKILL)) == 0 &&
        !has_ended(process, STOP_PATIENCE))
        r = -ETIMEDOUT;
    registry_forget_dead();
    return r < 0 && r != -ESRCH ? error_from(error, r, "stop the session", "%s did not end", name) : 0;
}
