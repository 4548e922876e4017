# sentinel-rls, and Envoy in front of your Service "my-service". Build and push the image first.
#
#   kubectl apply -f examples/envoy/kubernetes.yaml
#
# An edit of the rules' ConfigMap takes effect without a restart. Each replica has its own
# counters unless it is started with --redis.
apiVersion: v1
kind: ConfigMap
metadata: {name: sentinel-rls-rules}
data:
  edge.yaml: |
    domain: edge
    descriptors:
      # Each client address has a counter of its own.
      - key: remote_address
        rate_limit: {unit: minute, requests_per_unit: 5, name: per-client}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sentinel-rls}
spec:
  replicas: 1
  selector:
    matchLabels: {app: sentinel-rls}
  template:
    metadata:
      labels: {app: sentinel-rls}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8719"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: sentinel-rls
          image: sentinel-rls:0.2.0
          command: [sentinel-rls]
          args:
            - --host=0.0.0.0
            - --rules=/etc/sentinel-rls
            - --open-metrics
            - --drain-delay=5s
          env:
            # For the console: kubectl create secret generic sentinel-rls --from-literal=token=...
            - name: SENTINEL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: sentinel-rls, key: token, optional: true}
          ports:
            - {name: grpc, containerPort: 10245}
            - {name: admin, containerPort: 8719}
          readinessProbe:
            grpc: {port: 10245}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 100m, memory: 32Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rules, mountPath: /etc/sentinel-rls, readOnly: true}
      volumes:
        - name: rules
          configMap: {name: sentinel-rls-rules}
---
# Headless, so that Envoy knows each replica and checks its health.
apiVersion: v1
kind: Service
metadata: {name: sentinel-rls}
spec:
  clusterIP: None
  selector: {app: sentinel-rls}
  ports:
    - {name: grpc, port: 10245, appProtocol: kubernetes.io/h2c}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: envoy}
data:
  envoy.yaml: |
    static_resources:
      listeners:
        - address:
            socket_address: {address: 0.0.0.0, port_value: 10000}
          filter_chains:
            - filters:
                - name: envoy.filters.network.http_connection_manager
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                    stat_prefix: edge
                    use_remote_address: true
                    route_config:
                      virtual_hosts:
                        - name: all
                          domains: ["*"]
                          rate_limits:
                            - actions: [{remote_address: {}}]
                          routes:
                            - match: {prefix: /}
                              route: {cluster: service}
                    http_filters:
                      - name: envoy.filters.http.ratelimit
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                          domain: edge
                          timeout: 0.02s
                          enable_x_ratelimit_headers: DRAFT_VERSION_03
                          rate_limit_service:
                            transport_api_version: V3
                            grpc_service:
                              envoy_grpc: {cluster_name: rls}
                      - name: envoy.filters.http.router
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
      clusters:
        - name: service
          type: STRICT_DNS
          load_assignment:
            cluster_name: service
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address: {address: my-service, port_value: 8000}
        - name: rls
          type: STRICT_DNS
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              explicit_http_config: {http2_protocol_options: {}}
          health_checks:
            - grpc_health_check: {}
              interval: 1s
              no_traffic_interval: 1s
              timeout: 1s
              healthy_threshold: 1
              unhealthy_threshold: 2
          load_assignment:
            cluster_name: rls
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address: {address: sentinel-rls, port_value: 10245}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: envoy}
spec:
  replicas: 2
  selector:
    matchLabels: {app: envoy}
  template:
    metadata:
      labels: {app: envoy}
    spec:
      containers:
        - name: envoy
          image: envoyproxy/envoy:v1.40.2
          args: [--config-path, /etc/envoy/envoy.yaml]
          ports:
            - {name: http, containerPort: 10000}
          readinessProbe:
            tcpSocket: {port: http}
          volumeMounts:
            - {name: config, mountPath: /etc/envoy, readOnly: true}
      volumes:
        - name: config
          configMap: {name: envoy}
---
apiVersion: v1
kind: Service
metadata: {name: envoy}
spec:
  type: LoadBalancer
  # Preserves the client's address, which is the key of the rate limit.
  externalTrafficPolicy: Local
  selector: {app: envoy}
  ports:
    - {name: http, port: 80, targetPort: http}
