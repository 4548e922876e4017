/* YAML documents of one clusterMode rule on the resource "api". */
#ifndef TESTS_CLUSTER_RULE_TEXT_H
#define TESTS_CLUSTER_RULE_TEXT_H

#define FLOW(fields) "flow: [{resource: api, clusterMode: true, " fields "}]"
#define PARAM(fields) "param: [{resource: api, paramIdx: 0, clusterMode: true, " fields "}]"

#endif
