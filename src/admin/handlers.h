/* The handler of each route, grouped by source file. */
#ifndef SEN_ADMIN_HANDLERS_H
#define SEN_ADMIN_HANDLERS_H

#include "admin/request.h"

/* dashboard/commands.c */
sen_handler_t sen_command_get_version, sen_command_get_basic_info, sen_command_get_system_status,
    sen_command_get_switch, sen_command_set_switch, sen_command_get_metric,
    sen_command_get_json_tree, sen_command_get_cluster_nodes, sen_command_get_cnode,
    sen_command_get_origins, sen_command_get_cluster_mode;

/* dashboard/rule_commands.c */
sen_handler_t sen_command_get_rules, sen_command_set_rules;

/* rest/rule_listing.c */
sen_handler_t sen_rest_get_rules;

/* rest/rule_edits.c */
sen_handler_t sen_rest_save_rule, sen_rest_delete_rule, sen_rest_replace_rules,
    sen_rest_replace_kinds;

/* rest/traffic.c */
sen_handler_t sen_rest_list_resources, sen_rest_get_resource, sen_rest_get_history,
    sen_rest_get_tree, sen_rest_list_blocks;

/* rest/controls.c */
sen_handler_t sen_rest_get_status, sen_rest_list_sources, sen_rest_list_breakers,
    sen_rest_force_breaker, sen_rest_release_breaker, sen_rest_list_switches, sen_rest_set_switch,
    sen_rest_set_enabled;

/* metrics/prometheus.c, metrics/envoy_stats.c, assets.c and rest/openapi.c */
sen_handler_t sen_serve_metrics, sen_serve_stats, sen_serve_asset, sen_serve_openapi;

#endif
