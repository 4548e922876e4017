# An unmodified Envoy listener. It allows a burst of 10 connections, then 5 a second.
static_resources:
  listeners:
    - name: greeter
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      listener_filters:
        - name: envoy.filters.listener.local_ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.listener.local_ratelimit.v3.LocalRateLimit
            stat_prefix: greeter
            token_bucket:
              max_tokens: 10
              tokens_per_fill: 5
              fill_interval: 1s
            runtime_enabled:
              default_value: true
              runtime_key: greeter.rate_limit_enabled
