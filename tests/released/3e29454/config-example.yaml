interval: 10s
pool:
  leakGrace: 5m
targets:
  - db.example.org:5432
  - {target: "https://shop.example.org/health", name: shop, severity: critical}
findings:
  pool-too-small: {ignore: true}
  dns-lossy: {severity: critical, hold: 2m}
