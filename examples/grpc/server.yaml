authority:
  - {resource: /shop.Warehouse/Count, strategy: allow, limitApp: "web,batch"}
flow:
  # Batch jobs get two calls a second; the origin web is not limited.
  - {resource: /shop.Warehouse/Count, limitApp: batch, count: 2}
