/* Calls that the kernel would answer, unless they are about a path whose writes go to a draft. */
#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

bool request_may_draft(const struct request *request)
{
    const struct write_rules *rules = request->settings->rules;
    return rules && request->first.path && request->first.unnamed < 0 &&
           rules->takes_draft(rules->context, request->first.path);
}

void request_expect_write(const struct request *request, int pin)
{
    const struct write_rules *rules = request->settings->rules;
    struct stat status;
    if (fstat(pin, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    rights_restore(request->rights);
    rules->expect_write(rules->context, request->first.path);
}

/* An editor asks before it writes. The kernel checks the permissions first, and then the mount. */
int request_answer_access(struct request *request)
{
    struct operand *first = &request->first;
    if (!request->settings->rules || !(request->mode & W_OK) || !first->written[0])
        return LET_PASS;
    if (rights_lower(request->rights) < 0 ||
        operand_locate(request, first, request_follows_last(request)) != 0 || !request_may_draft(request))
        return LET_PASS;
    AUTO_CLOSE int pin = fd_open(first->parent, first->name, O_PATH | O_NOFOLLOW, 0, 0);
    if (pin < 0 || syscall(SYS_faccessat2, pin, "", request->mode, AT_EACCESS | AT_EMPTY_PATH) == 0 ||
        errno != EROFS)
        return LET_PASS;
    request_expect_write(request, pin);
    return 0;
}

int request_answer_chdir(struct request *request)
{
    const struct write_rules *rules = request->settings->rules;
    if (rules && request->first.written[0] && rights_lower(request->rights) == 0 &&
        operand_locate(request, &request->first, true) == 0 && request_may_draft(request)) {
        rights_restore(request->rights);
        rules->expect_entry(rules->context, request->first.path);
    }
    return LET_PASS;
}

bool request_names_draft(struct request *request)
{
    const struct write_rules *rules = request->settings->rules;
    bool is_draft = request->first.written[0] && rights_lower(request->rights) == 0 &&
                    operand_locate(request, &request->first, request_follows_last(request)) == 0 &&
                    request_may_draft(request) && rules->has_draft(rules->context, request->first.path);
    operand_free(&request->first);
    return is_draft;
}
