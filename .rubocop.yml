AllCops:
  TargetRubyVersion: 3.0
  NewCops: disable
  SuggestExtensions: false
  Include:
    - internal/instance/runtimes/ruby/**/*.rb
    - internal/build/lint/parsers/*.rb
    - examples/ruby/*.rb

Metrics/AbcSize:
  Max: 25
Metrics/CyclomaticComplexity:
  Max: 10
Metrics/PerceivedComplexity:
  Max: 10

# The stand-in for Rack has Rack's names.
Naming/PredicateName:
  AllowedMethods: [has_header?]
Naming/MethodName:
  AllowedPatterns: ['\A(GET|POST)\z']
Naming/MemoizedInstanceVariableName:
  Exclude: [internal/instance/runtimes/ruby/compat/rack/request.rb]
