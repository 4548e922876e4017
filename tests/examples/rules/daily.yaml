# Each statIntervalMs and timeWindow is longer than any test.
flow:
  - {resource: orders, count: 3, statIntervalMs: 86400000}
degrade:
  - {resource: warehouse, grade: errorCount, count: 4, minRequestAmount: 1,
     statIntervalMs: 86400000, timeWindow: 3600}
