/* Messages for the log callback. They may quote untrusted input, so control bytes are escaped. */
#include <sentinel/engine.h>

#include <stdarg.h>
#include <stdio.h>

#define MAX_MESSAGE_SIZE 2048

void sen_log(const sen_engine_t *engine, sen_log_level_t level, const char *format, ...)
{
    const sen_config_t *config = sen_engine_config(engine);
    if (!config->log)
        return;

    char raw[MAX_MESSAGE_SIZE];
    va_list args;
    va_start(args);
    (void)vsnprintf(raw, sizeof raw, format, args);
    va_end(args);

    char line[2 * MAX_MESSAGE_SIZE];
    size_t length = 0;
    for (const char *cursor = raw; *cursor && length + sizeof "\\x00" < sizeof line; cursor++) {
        unsigned char byte = (unsigned char)*cursor;
        if (byte < 0x20 || byte == 0x7f)
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", byte);
        else
            line[length++] = *cursor;
    }
    line[length] = '\0';
    config->log(config->log_user, level, line);
}
