# frozen_string_literal: true

require_relative 'failure'
require_relative 'reply'

module Tenon
  # The ways in which a method may be written.
  class Function
    def initialize(method)
      @method = method
      @positional = positional(method.parameters)
      @keywords = method.parameters.filter_map { |kind, name| name if %i[key keyreq].include?(kind) }
      @keywords &= %i[event context]
      @logger = Logger.new($stdout, formatter: ->(level, _time, _name, message) { "#{level}: #{message}\n" })
    end

    # Takes a Rack environment, and returns a Reply.
    def call(env)
      context = Fission::Context.new(env.merge!('rack.logger' => @logger))
      value = ->(name) { name == :event ? Event.new(context) : context }
      Reply.for(@method.call(*@positional.map(&value), **@keywords.to_h { |name| [name, value.call(name)] }))
    rescue Failure::ORDINARY => e
      warn Failure.describe(e)
      Reply.new(500, { 'Content-Type' => 'text/plain' }, 'Internal server error')
    end

    private

    # Fission passes nothing for an optional parameter, so one counts only by its name.
    def positional(parameters)
      names = parameters.filter_map do |kind, name|
        name || :context if kind == :req || (kind == :opt && %i[event context ctx].include?(name))
      end
      raise Failure, 'the method must take no arguments, (context), or (event, context)' if names.size > 2

      names.size == 2 ? %i[event context] : names
    end
  end
end
