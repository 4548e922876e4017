flow:
  - {resource: orders, count: 100}
  - {resource: search, count: 20}
  - {resource: export, count: -5}
