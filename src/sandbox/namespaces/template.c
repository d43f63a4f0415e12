/* A template is a mount namespace that holds the system's part of a view, ready made, beside the host's own
 * mounts and the session's scratch space. Init copies it in one system call, and adds the rest.
 *
 * The view's root folder is then shared, and read-only. So a template serves only views that make exactly the
 * same names there (the skeleton), and a session keeps a few.
 *
 * A copy of the host's mounts does not follow the host, and a bind mount of a file does
 * not follow a new file of that name. So templates are made anew after either change, each taking over the
 * scratch space from the one before. */
#include "sandbox/namespaces/template.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/mount.h"
#include "model/guarantee.h"

#define TEMPLATES_MAX 8
#define LAYERS_MAX 32

struct template
{
    int namespace;
    struct buf skeleton;
};

struct templates {
    /* The kernel tells of a change only once, so asking it and counting must be one step. */
    pthread_mutex_t counting;
    int host_mounts;
    uint64_t generation;

    pthread_mutex_t lock;                 /* over the rest; held while a template is made */
    struct template items[TEMPLATES_MAX]; /* the one last used comes first */
    size_t count;
    uint64_t made_generation, made_sources; /* what all of them were made from */
    atomic_int scratch;
    int layers[LAYERS_MAX]; /* their file system contexts */
    atomic_size_t layer_count;
};

int templates_open(struct templates **templates, struct error *error)
{
    int fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        (void)error_system(error, "watch the host's mounts", "cannot open /proc/self/mountinfo");
        return error_remedy(error, "Mount /proc");
    }
    *templates = xalloc(sizeof **templates);
    **templates =
        (struct templates){PTHREAD_MUTEX_INITIALIZER, fd, .lock = PTHREAD_MUTEX_INITIALIZER, .scratch = -1};
    return 0;
}

static void keep_at_most(struct templates *templates, size_t count)
{
    while (templates->count > count) {
        struct template *last = &templates->items[--templates->count];
        fd_close(&last->namespace);
        buf_free(&last->skeleton);
    }
}

void templates_close(struct templates *templates)
{
    if (!templates)
        return;
    keep_at_most(templates, 0);
    fd_close(&(int){templates->scratch});
    while (templates->layer_count)
        fd_close(&templates->layers[--templates->layer_count]);
    fd_close(&templates->host_mounts);
    free(templates);
}

uint64_t templates_generation(struct templates *templates)
{
    pthread_mutex_lock(&templates->counting);
    if (poll(&(struct pollfd){templates->host_mounts, POLLPRI}, 1, 0) != 0)
        templates->generation++;
    uint64_t generation = templates->generation;
    pthread_mutex_unlock(&templates->counting);
    return generation;
}

int templates_scratch(struct templates *templates)
{
    return templates->scratch;
}

/* Changes when one of the files that the system's mounts show is replaced. */
static uint64_t fingerprint_sources(const struct buf *system)
{
    uint64_t sum = 0;
    struct mount_step step;
    for (const char *at = system->data; mounts_next(&at, system->data + system->length, &step);) {
        struct stat status;
        if (step.action == MOUNT_SYSTEM)
            sum = sum * 31 + (stat(step.source, &status) < 0 ? 0 : status.st_ino ^ status.st_dev << 32);
    }
    return sum;
}

/* Returns the new namespace. */
static int make(struct backend_state *state, const struct buf *skeleton, struct error *error)
{
    struct templates *templates = state->templates;
    struct peer maker;
    int fds[] = {-1, -1};
    int r = launcher_clone(&state->launcher, (struct start){.makes_template = true},
                           templates->count ? templates->items[0].namespace : -1, &maker, error);
    if (r < 0)
        return r;
    peer_send(&maker, (struct message){MESSAGE_MOUNTS}, &state->system, NULL, 0);
    peer_send(&maker, (struct message){MESSAGE_MOUNTS, .last = true}, skeleton, NULL, 0);
    unsigned made = 0;
    while ((r = peer_await(&maker, &state->launcher, fds, COUNT(fds), &made, error)) == 0 &&
           !(made & GUARANTEE_MOUNT_NAMESPACE)) {
        if (templates->layer_count < LAYERS_MAX) {
            templates->layers[templates->layer_count] = fd_take(&fds[0]);
            templates->layer_count++;
        }
        fd_close(&fds[0]);
        fd_close(&fds[1]);
    }
    AUTO_CLOSE int namespace = fds[0];
    AUTO_CLOSE int scratch = fds[1];
    if (peer_end(&maker, error) < 0)
        return -ECHILD;
    if (r == 0 && templates->scratch < 0)
        templates->scratch = fd_take(&scratch);
    return r < 0 ? r : fd_take(&namespace);
}

static size_t find(const struct templates *templates, const struct buf *skeleton)
{
    size_t index = 0;
    while (index < templates->count &&
           (templates->items[index].skeleton.length != skeleton->length ||
            memcmp(templates->items[index].skeleton.data, skeleton->data, skeleton->length) != 0))
        index++;
    return index;
}

static int get(struct backend_state *state, const struct buf *skeleton, uint64_t sources, struct error *error)
{
    struct templates *templates = state->templates;
    uint64_t generation = templates_generation(templates);
    bool current = generation == templates->made_generation && sources == templates->made_sources;
    size_t index = current ? find(templates, skeleton) : templates->count;
    if (index == templates->count) {
        struct template made = {make(state, skeleton, error)};
        if (made.namespace < 0)
            return made.namespace;
        buf_add(&made.skeleton, skeleton->data, skeleton->length);
        keep_at_most(templates, current ? TEMPLATES_MAX - 1 : 0);
        templates->items[index = templates->count++] = made;
        templates->made_generation = generation;
        templates->made_sources = sources;
    }
    struct template used = templates->items[index];
    memmove(templates->items + 1, templates->items, index * sizeof used);
    templates->items[0] = used;
    int fd = fcntl(used.namespace, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? explain_step(STEP_DESCRIPTORS, -errno, error) : fd;
}

int templates_get(struct backend_state *state, const struct buf *skeleton, struct error *error)
{
    uint64_t sources = fingerprint_sources(&state->system);
    pthread_mutex_lock(&state->templates->lock);
    int fd = get(state, skeleton, sources, error);
    pthread_mutex_unlock(&state->templates->lock);
    return fd;
}

void templates_refresh_layers(struct templates *templates)
{
    for (size_t i = 0; i < templates->layer_count; i++)
        fsconfig(templates->layers[i], FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}
