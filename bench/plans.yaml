plans:
  # The console's benchmarks call as fast as they can.
  standard:
    calls: {perSecond: unlimited}
    console: {readsPerSecond: unlimited, changesPerSecond: unlimited}
  # For the tenants of the benchmark crowded. Their quotas are counted, and never reached.
  bench-crowded:
    quotas: {functions: 5000, packages: 5000, httpTriggers: 5000}
  # The built-in rates of the console, for the benchmark greedy.
  bench-rated:
    console: {readsPerSecond: 100, changesPerSecond: 15}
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
  # For the bursts of cold starts, which begin once no pool holds a runtime.
  bench-fleet:
    instances: {poolIdle: 1s}
    sharedRoutes: true
  bench-fleet-pods:
    from: bench-fleet
    instances: {workers: false}
  bench-team-workers:
    from: team
    instances: {workers: true}
  # For the tenants that sleep, and those of the soak.
  bench-standard:
    from: standard
    instances: {poolIdle: 5s, workers: false}
    sharedRoutes: true
