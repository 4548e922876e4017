flow:
  - {resource: orders, count: -5}
  - {resource: search, cuont: 20}
