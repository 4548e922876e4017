degrade:
  # After more than 3 failed attempts in a minute, block calls to the server for 10 s.
  - {resource: /shop.Warehouse/Count, grade: errorCount, count: 3, minRequestAmount: 1,
     statIntervalMs: 60000, timeWindow: 10}
