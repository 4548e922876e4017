# The example's breaker, with a statIntervalMs and a timeWindow longer than any test.
degrade:
  - {resource: /shop.Warehouse/Count, grade: errorCount, count: 3, minRequestAmount: 1,
     statIntervalMs: 86400000, timeWindow: 3600}
