/* The rule struct, and immutable lists of rules that are parsed from and written to documents. */
#ifndef SENTINEL_RULES_H
#define SENTINEL_RULES_H

#include <sentinel/base.h>

SEN_BEGIN_DECLS

/*
 * In a sen_rule_t, a field that is 0 counts as omitted, like a field that is omitted from a
 * document. To set a field to an actual zero, write SEN_ZERO: `.count = SEN_ZERO` blocks every
 * call. Rules that the library returns use the same convention, so read such a field with
 * sen_number.
 */
#define SEN_ZERO INT32_MIN

static inline double sen_number(double field)
{
    return field == SEN_ZERO ? 0 : field;
}

/*
 * In these enums, 0 means omitted, so their values differ from Java Sentinel's numbers, which
 * documents use.
 */

typedef enum sen_kind {
    SEN_KIND_ANY, /* in a sen_rule_t, equivalent to SEN_KIND_FLOW */
    SEN_KIND_FLOW,
    SEN_KIND_DEGRADE,
    SEN_KIND_SYSTEM,
    SEN_KIND_AUTHORITY,
    SEN_KIND_PARAM
} sen_kind_t;

/* One more than the last kind. */
#define SEN_KIND_COUNT (SEN_KIND_PARAM + 1)

typedef enum sen_grade {
    SEN_GRADE_QPS = 1, /* flow and param; their default */
    SEN_GRADE_CONCURRENCY,
    SEN_GRADE_SLOW_RATIO, /* degrade; its default */
    SEN_GRADE_ERROR_RATIO,
    SEN_GRADE_ERROR_COUNT
} sen_grade_t;

typedef enum sen_strategy {
    SEN_STRATEGY_DIRECT = 1, /* flow; its default */
    SEN_STRATEGY_RELATE,
    SEN_STRATEGY_CHAIN,
    SEN_STRATEGY_ALLOW, /* authority; its default */
    SEN_STRATEGY_DENY,
    /* System; its default. The load threshold blocks calls only above the estimated capacity, and
     * the CPU threshold always does. */
    SEN_STRATEGY_ADAPTIVE_LOAD,
    /* System: both thresholds block calls only above the estimated capacity. */
    SEN_STRATEGY_ADAPTIVE,
    /* System: both thresholds block calls regardless of the estimated capacity. */
    SEN_STRATEGY_FIXED
} sen_strategy_t;

typedef enum sen_behavior {
    SEN_BEHAVIOR_REJECT = 1, /* the default */
    SEN_BEHAVIOR_WARM_UP,
    SEN_BEHAVIOR_PACING,
    SEN_BEHAVIOR_WARM_UP_PACING
} sen_behavior_t;

typedef enum sen_threshold_type {
    SEN_THRESHOLD_TOTAL = 1, /* the default */
    SEN_THRESHOLD_PER_MEMBER
} sen_threshold_type_t;

typedef enum sen_fallback {
    SEN_FALLBACK_SHARE = 1, /* the default: this process's share of the limit */
    SEN_FALLBACK_LOCAL,     /* fallbackToLocalWhenFail: true */
    SEN_FALLBACK_ADMIT      /* fallbackToLocalWhenFail: false */
} sen_fallback_t;

/* A flow rule is a token bucket if it has a fill interval. */
typedef struct sen_token_bucket {
    int64_t max_tokens; /* or SEN_ZERO */
    int64_t tokens_per_fill;
    int64_t fill_interval_ns;
} sen_token_bucket_t;

typedef struct sen_cluster_config {
    int64_t flow_id;
    double fallback_count; /* or SEN_ZERO */
    sen_threshold_type_t threshold_type;
    sen_fallback_t fallback;
    int32_t sample_count;
    int32_t window_interval_ms;
} sen_cluster_config_t;

/* Gives the value `object` its own limit in a param rule. */
typedef struct sen_param_item {
    const char *object;
    const char *class_type; /* stored for Java's tools; values are compared as text */
    double count;           /* or SEN_ZERO */
} sen_param_item_t;

/* One rule of any kind. Comments list the kinds that have each field; other kinds must omit it. */
typedef struct sen_rule {
    sen_kind_t kind;
    sen_grade_t grade;    /* flow, degrade, param */
    const char *resource; /* all kinds except system */
    double count;         /* flow, degrade, param; or SEN_ZERO */
    int64_t id;
    const char *source;      /* set in the rules that the engine returns; ignored on input */
    const char *runtime_key; /* the switch that turns the rule on and off */
    bool runtime_off;        /* the rule is off until its switch is turned on */
    bool shadow;             /* report the calls that the rule would block, but block none */
    bool regex;              /* `resource` is a pattern */
    bool partial_match;      /* the pattern may match any part of a name */
    bool strict_window;      /* flow, param */
    bool cluster_mode;       /* flow, param */
    bool inclusive;          /* degrade, system: trigger at the threshold, not only above it */

    /* Flow: an origin, "default" or "other"; authority: the comma-separated list of origins. */
    const char *limit_app;
    const char *ref_resource;        /* flow */
    sen_strategy_t strategy;         /* flow, authority, system */
    sen_behavior_t control_behavior; /* flow, param */
    int32_t max_queueing_time_ms;    /* flow, param; or SEN_ZERO */
    int32_t warm_up_period_sec;      /* flow */
    int32_t warm_up_cold_factor;     /* flow */
    int32_t sample_count;            /* flow, degrade, param */
    int64_t stat_interval_ms;        /* flow, degrade, param */
    sen_token_bucket_t token_bucket; /* flow */
    sen_cluster_config_t cluster_config;

    /* degrade */
    double time_window_sec;
    double slow_ratio_threshold; /* or SEN_ZERO */
    int32_t min_request_amount;  /* or SEN_ZERO */
    /* If set, a half-open breaker passes every call, and closes after this many successful
     * calls. */
    int32_t probe_num;

    /* system; each may be SEN_ZERO */
    double qps;
    double max_thread;
    double avg_rt_ms;
    double highest_system_load;
    double highest_cpu_usage;

    /* param */
    int32_t param_idx; /* SEN_ZERO is the first argument, -1 the last */
    int32_t duration_in_sec;
    int64_t burst_count;
    const sen_param_item_t *items;
    uint32_t item_count;
    int32_t max_values; /* overrides sen_config_t.max_values */

    uint64_t reserved[12];
} sen_rule_t;

/* Returns "flow", "degrade", "system", "authority" or "param", or NULL for any other value. */
SEN_API const char *sen_kind_name(sen_kind_t kind);

/* Returns the kind that is called `name`, or SEN_KIND_ANY if there is none. */
SEN_API sen_kind_t sen_kind_named(const char *name);

/* An immutable list of valid rules, with their defaults filled in. It owns its strings. */
typedef struct sen_rules sen_rules_t;

typedef enum sen_format { SEN_JSON = 1, SEN_YAML } sen_format_t;

/* The maximum size of a document, in bytes. */
#define SEN_DOCUMENT_MAX ((size_t)64 << 20)

/*
 * Returns the format that the extension of `path` indicates. If `path` is NULL or has no known
 * extension, returns SEN_JSON if `text` starts like JSON, and otherwise SEN_YAML.
 */
SEN_API sen_format_t sen_format_of(const char *path, const char *text, size_t length);

typedef struct sen_parse_options {
    const char *name; /* the prefix of each message. Default: the path, if any */
    /* The only kind that the document may contain. Default: inferred from its fields. */
    sen_kind_t kind;
    /* Receives every error and warning. Default: only the first error is reported, in `error`. */
    void (*report)(void *user, const sen_error_t *problem, bool warning);
    void *report_user;
    uint64_t reserved[6];
} sen_parse_options_t;

/*
 * Create a list from structs, from the text of a document, or from a file. `options` may be NULL.
 *
 * Ownership: the caller frees the result with sen_rules_free.
 * Failure:   returns NULL if any rule is invalid. `error` describes the first invalid rule.
 */
SEN_API sen_rules_t *sen_rules_new(const sen_rule_t *rules, size_t count, sen_error_t *error);
SEN_API sen_rules_t *sen_rules_parse(const char *text, size_t length, sen_format_t format,
                                     const sen_parse_options_t *options, sen_error_t *error);
SEN_API sen_rules_t *sen_rules_parse_file(const char *path, const sen_parse_options_t *options,
                                          sen_error_t *error);
SEN_API void sen_rules_free(sen_rules_t *rules);

SEN_API size_t sen_rules_count(const sen_rules_t *rules);

/* Returns whether `rules` has a rule of `kind`, or its document had an empty list for `kind`. */
SEN_API bool sen_rules_names_kind(const sen_rules_t *rules, sen_kind_t kind);

/* Returns the rules as an array, in document order. It is valid until sen_rules_free. */
SEN_API const sen_rule_t *sen_rules_array(const sen_rules_t *rules);

/*
 * Formats `rules` as a document that parses back to the same rules. If `kind` is SEN_KIND_ANY, the
 * document has one array for each kind. Otherwise it is a top-level array of the rules of `kind`.
 *
 * Ownership: the caller frees the result with free().
 * Failure:   returns NULL if allocation fails.
 */
SEN_API char *sen_rules_write(const sen_rules_t *rules, sen_kind_t kind, sen_format_t format,
                              sen_error_t *error);

/* Like sen_rules_write, but formats one rule of a list as a JSON object on one line. */
SEN_API char *sen_rule_write(const sen_rule_t *rule, sen_error_t *error);

/* Like sen_rules_parse, for JSON that must contain exactly one rule. */
SEN_API sen_rules_t *sen_rule_parse(const char *text, size_t length,
                                    const sen_parse_options_t *options, sen_error_t *error);

SEN_END_DECLS

#endif
