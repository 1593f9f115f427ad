<?xml version="1.0"?>
<ruleset name="Tenon">
  <file>internal/instance/runtimes/php</file>
  <file>internal/build/lint/parsers</file>
  <file>examples/php</file>
  <arg name="extensions" value="php"/>
  <rule ref="PSR12"/>
  <rule ref="Generic.PHP.RequireStrictTypes"/>
</ruleset>
