# frozen_string_literal: true

require 'rack'

module Fission
  # Rack's request, with the headers by name and the route's variables.
  class Request < Rack::Request
    def headers
      variables('HTTP_').transform_keys { |name| name.split('_').map(&:capitalize).join('-') }
    end

    def path_parameters = variables('HTTP_X_FISSION_PARAMS_').transform_keys(&:downcase)

    def params
      env['fission.request.parameters'] ||= super.merge(path_parameters)
    end

    private

    def variables(prefix)
      env.select { |name, _| name.start_with?(prefix) }.transform_keys { |name| name.delete_prefix(prefix) }
    end
  end

  # The argument of a method that has one parameter.
  class Context
    attr_reader :env

    def initialize(env)
      @env = env
    end

    def request = @request ||= Request.new(env)
    def logger = env['rack.logger']
    def function_name = env['HTTP_X_FISSION_FUNCTION_NAME']
    def namespace = env['HTTP_X_FISSION_FUNCTION_NAMESPACE']
  end
end

module Tenon
  # A Hash whose keys are found in any case, and by Symbol too.
  class Fields < Hash
    def [](name) = super(name.to_s.downcase)
    def key?(name) = super(name.to_s.downcase)
    def fetch(name, *default) = super(name.to_s.downcase, *default)
    def dig(name, *rest) = super(name.to_s.downcase, *rest)
  end

  # A call. Its keys are methods too, and it can be returned as JSON.
  class Event < Fields
    def initialize(context)
      super()
      @context = context
      update(address, 'headers' => fields(env['tenon.headers']), 'params' => fields(request.path_parameters),
                      'body' => text(raw_body))
    end

    %w[path url query query_all headers params body].each { |key| define_method(key) { self[key] } }

    def method(*name) = name.empty? ? self['method'] : super
    def raw_body = env['rack.input'].string

    # A method written for Fission may have named its context `event`.
    def request = @context.request
    def env = @context.env
    def logger = @context.logger

    private

    def address
      all = query_pairs.group_by(&:first).transform_values { |pairs| pairs.map(&:last) }
      { 'method' => env['REQUEST_METHOD'], 'path' => unescape(env['PATH_INFO']),
        'url' => text(env['HTTP_X_FISSION_FULL_URL']), 'query' => all.transform_values(&:first), 'query_all' => all }
    end

    def query_pairs
      env['QUERY_STRING'].b.tr('+', ' ').scan(/[^&]+/).map do |pair|
        pair.partition('=').values_at(0, 2).map { |part| unescape(part) }
      end
    end

    def fields(hash) = Fields.new.update(hash.transform_values { |value| text(value) })
    def unescape(bytes) = text(bytes.b.gsub(/%\h\h/) { |escape| escape[1, 2].hex.chr })
    def text(bytes) = bytes.to_s.dup.force_encoding(Encoding::UTF_8).scrub
  end
end
