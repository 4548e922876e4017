flow:
  - {resource: order, count: 100}
