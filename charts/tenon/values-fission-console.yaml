# The defaults of the multi-tenant Fission console, for an installation that replaces it.
console:
  # Anyone who reaches the console can run code with these. Turn them off once a provider is set up.
  demoLogins: true
  identity:
    # Its namespaces record no owner. Add each provider whose users had one.
    adopt: [demo]
  quotas:
    archiveSize: 100Ki
    unpackedSize: 100Ki
