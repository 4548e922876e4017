/*
 * Replaces dashboard/heartbeat.c in a program that has no dashboard and links the admin library
 * statically. That program then needs no libcurl, nor the twenty libraries that it loads.
 */
#include "admin/dashboard/heartbeat.h"

static int report_unsupported(sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_INVALID, "dashboard: this program has no heartbeat");
}

struct sen_heartbeat *sen_heartbeat_new(sen_admin_t *, const sen_admin_config_t *,
                                        sen_error_t *error)
{
    report_unsupported(error);
    return nullptr;
}

int sen_heartbeat_start(struct sen_heartbeat *, sen_error_t *error)
{
    return report_unsupported(error);
}

void sen_heartbeat_free(struct sen_heartbeat *)
{
}

json_t *sen_heartbeat_get_status(struct sen_heartbeat *)
{
    return json_null();
}
