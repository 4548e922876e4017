# Each limit applies to all workers together.
flow:
  - {resource: hello, count: 100, clusterMode: true}
  - {resource: hello, grade: concurrency, count: 6, clusterMode: true}
