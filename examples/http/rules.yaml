flow:
  # 20 orders a second.
  - {resource: orders, count: 20}
degrade:
  # When over half of at least 5 calls in a second fail, block warehouse calls for 2 s.
  - {resource: warehouse, grade: errorRatio, count: 0.5, minRequestAmount: 5, timeWindow: 2}
