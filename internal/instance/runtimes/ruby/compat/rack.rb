# frozen_string_literal: true

# Stands in for the Rack gem, with the parts that Fission's functions use.

require_relative 'rack/request'
require_relative 'rack/response'
require_relative 'rack/utils'
