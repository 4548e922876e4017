/* Snapshots: a copy of a source's last valid rules, to start from if the store is unavailable. */
#include "datasource/source_impl.h"

#include "datasource/lists.h"
#include "platform/file_replace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool sen_stage_snapshot(sen_source_t *source)
{
    const char *path = source->snapshot_path;
    sen_error_t error;

    if (!path || (access(path, F_OK) != 0 && errno == ENOENT))
        return false;
    sen_rules_t *parsed =
        sen_rules_parse_file(path, &(sen_parse_options_t){ .kind = source->kind }, &error);
    if (parsed && sen_stage_rules(source, SEN_KIND_ANY, parsed, &error) == 0)
        return true;
    sen_record_source_warning(source, error.message);
    return false;
}

void sen_save_snapshot(sen_source_t *source)
{
    const char *path = source->snapshot_path;
    sen_error_t error;

    /* The format is that of the file name's extension, or else JSON. */
    char *text = sen_lists_write(source->active_rules, sen_format_of(path, "{", 1),
                                 &(sen_parse_options_t){ .name = path }, &error);
    if (!text || sen_replace_file(path, text, strlen(text), nullptr, nullptr, &error) != 0) {
        sen_error_set(&error, error.code, "%s: snapshot not saved: %s", source->name,
                      error.message);
        sen_record_source_error(source, &error, false);
        sen_record_source_warning(source, error.message);
    }
    free(text);
}
