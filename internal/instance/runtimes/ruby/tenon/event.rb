# frozen_string_literal: true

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
    PARAMS_PREFIX = 'x-fission-params-'

    def initialize(call, context)
      super()
      @call = call
      @context = context
      headers = call.utf8? ? call.headers : call.headers.transform_values { |value| text(value) }
      all = query_values(call.query)
      replace('method' => call.verb, 'path' => unescape(call.path), 'url' => headers['x-fission-full-url'] || +'',
              'query' => all.transform_values(&:first), 'query_all' => all, 'headers' => Fields[headers],
              'params' => route_variables(headers), 'body' => text(call.body))
    end

    %w[path url query query_all headers params body].each { |key| define_method(key) { self[key] } }

    def method(*name) = name.empty? ? self['method'] : super
    def raw_body = @call.body

    # A method written for Fission may have named its context `event`.
    def request = @context.request
    def env = @context.env
    def logger = @context.logger

    private

    def query_values(query)
      return {} if query.empty?

      query.b.tr('+', ' ').split('&').each_with_object({}) do |pair, all|
        name, _, value = pair.partition('=')
        (all[unescape(name)] ||= []) << unescape(value) unless pair.empty?
      end
    end

    def route_variables(headers)
      found = Fields.new
      headers.each do |name, value|
        found[name.delete_prefix(PARAMS_PREFIX).tr('-', '_')] = value if name.start_with?(PARAMS_PREFIX)
      end
      found
    end

    def unescape(bytes) = text(bytes.include?('%') ? bytes.b.gsub(/%\h\h/) { |escape| escape[1, 2].hex.chr } : bytes)
    def text(bytes) = bytes.b.force_encoding(Encoding::UTF_8).scrub!
  end
end
