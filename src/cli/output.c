/* Messages for the operator. */
#include "cli/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

int complain(const char *format, ...)
{
    AUTO_FREE char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    AUTO_FREE char *visible = text_visible(message);
    fprintf(stderr, "stile: %s\n", visible);
    return EXIT_REFUSED;
}

int complain_error(const struct error *error)
{
    AUTO_FREE char *message = error_message(error);
    return complain("%s", message);
}

static int print_line(struct buf *line)
{
    struct error error;
    buf_add_char(line, '\n');
    fflush(stdout);
    int r = fd_write_all(STDOUT_FILENO, line->data, line->length);
    if (r == 0)
        return 0;
    (void)error_from(&error, r, "print", "cannot write to standard output");
    return complain_error(&error);
}

int print_json(const json_t *value)
{
    AUTO_BUF struct buf line = {0};
    json_add_compact(&line, value);
    return print_line(&line);
}

int print_result(const struct result *result, const char *object)
{
    AUTO_JSON json_t *own = object ? NULL : result_json(result);
    if (own)
        return print_json(own);
    AUTO_BUF struct buf line = {0};
    buf_add_text(&line, object);
    return print_line(&line);
}
