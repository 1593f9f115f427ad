# frozen_string_literal: true

# The built-in Ruby runtime: takes the function from Tenon, and then serves it. With --parent, its forks do.

# Fission's server has loaded these, so its functions use them without a require.
require 'json'
require 'logger'
require 'socket'
require 'stringio'
require 'time'
require 'uri'

require_relative 'tenon/main'

is_parent = ARGV == ['--parent']
if is_parent
  ARGV.clear
  require_relative 'tenon/parent'
end
Tenon::Main.prepare(rehearse: is_parent)
Tenon::Parent.fork_instances if is_parent
Tenon::Main.run
