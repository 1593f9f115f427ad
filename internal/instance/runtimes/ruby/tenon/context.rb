# frozen_string_literal: true

module Fission
  # The argument of a method that has one parameter.
  class Context
    attr_reader :logger

    def initialize(call, logger)
      @call = call
      @logger = logger
    end

    def env = @env ||= @call.env.merge!('rack.logger' => logger)
    def request = @request ||= Request.new(env)
    def function_name = @call.headers['x-fission-function-name']
    def namespace = @call.headers['x-fission-function-namespace']
  end
end
