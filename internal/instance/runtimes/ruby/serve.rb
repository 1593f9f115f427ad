# frozen_string_literal: true

# The built-in Ruby runtime: takes the function from Tenon, and then serves it.

# Fission's server has loaded these, so its functions use them without a require.
require 'json'
require 'logger'
require 'socket'
require 'stringio'
require 'time'
require 'uri'

require_relative 'tenon/main'

Tenon::Main.prepare(rehearse: false)
Tenon::Main.run
