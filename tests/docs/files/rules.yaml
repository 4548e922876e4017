flow:
  - {resource: orders, count: 100}
  - {resource: search, count: 20, controlBehavior: pacing}
degrade:
  - {resource: payments, grade: errorRatio, count: 0.5, timeWindow: 3}
