/*
 * A custom source that runs in the program's own event loop. It reads one JSON rule document from
 * each line of standard input, which a sidecar process could write:
 *
 *   echo '[{"resource": "orders", "count": 5}]' | custom-source
 */
#include <sentinel/sentinel.h>

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct line_reader {
    char buffer[1 << 20];
    size_t size;
    bool has_ended;
};

/* A stream has no current document to read, so there are no rules until the first line. */
static int read_rules(void *state, sen_source_t *source, sen_error_t *error)
{
    (void)state;
    (void)error;
    sen_source_deliver(source, &(sen_document_t){ .text = NULL });
    return 0;
}

/* Must not block: delivers the complete lines that have arrived, and registers stdin in `wait`. */
static int watch_input(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *error)
{
    struct line_reader *reader = state;

    if (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0) > 0) {
        ssize_t read_size =
            read(STDIN_FILENO, reader->buffer + reader->size, sizeof reader->buffer - reader->size);
        if (read_size <= 0) {
            reader->has_ended = true;
            return sen_error_set(error, SEN_ERROR_IO, "end of input, or a line is too long");
        }
        reader->size += (size_t)read_size;
    }
    for (char *end; (end = memchr(reader->buffer, '\n', reader->size));) {
        size_t length = (size_t)(end - reader->buffer) + 1;
        sen_source_deliver(source, &(sen_document_t){ .text = reader->buffer, .length = length });
        reader->size -= length;
        memmove(reader->buffer, end + 1, reader->size);
    }
    sen_wait_for_fd(wait, STDIN_FILENO, true, false);
    return 0;
}

static const sen_source_type_t stdin_source_type = { .name = "stdin",
                                                     .read = read_rules,
                                                     .watch = watch_input };

static void print_load(void *user, const sen_load_event_t *event)
{
    (void)user;
    if (event->error)
        printf("%s\n", event->error->message);
    else
        printf("active rules: %zu\n", event->rule_count);
    fflush(stdout);
}

int main(void)
{
    static struct line_reader reader;
    sen_error_t error;
    sen_engine_t *engine = sen_engine_new(NULL, &error);
    int fd = engine ? sen_engine_fd(engine, &error) : -1;

    if (fd < 0 || sen_listener_add(engine, &(sen_listener_t){ .on_load = print_load }, &error) ||
        !sen_source_add(engine, &stdin_source_type, &reader,
                        &(sen_source_options_t){ .no_thread = true }, &error)) {
        fprintf(stderr, "%s\n", error.message);
        sen_engine_free(engine);
        return 1;
    }

    /* A real service would also poll its own descriptors in this loop. */
    while (!reader.has_ended)
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1) > 0)
            sen_engine_poll(engine);
    sen_engine_free(engine);
    return 0;
}
