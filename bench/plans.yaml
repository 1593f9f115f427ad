plans:
  # The console's benchmarks call as fast as they can.
  standard:
    calls: {perSecond: unlimited}
  bench-loud:
    calls: {perSecond: 250}
    quotas: {functions: 250, packages: 250, httpTriggers: 250}
    sharedRoutes: true
  # Every limit is checked, and none is reached.
  bench-limited:
    from: team
    calls: {perSecond: 1M, inFlight: 1000, longestTimeout: 1h, bodySize: 1Mi}
    monthly: {calls: 1T}
    prices: {currency: EUR, millionCalls: 1}
  # For the tenants that sleep, and those of the soak.
  bench-standard:
    from: standard
    instances: {poolIdle: 5s}
    sharedRoutes: true
