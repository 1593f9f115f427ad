# frozen_string_literal: true

module Tenon
  # One request. Its Rack environment is built only for a function that asks for it.
  class Call
    FIXED = {
      'SCRIPT_NAME' => '', 'SERVER_NAME' => 'localhost', 'SERVER_PORT' => '8888', 'SERVER_PROTOCOL' => 'HTTP/1.1',
      'rack.errors' => $stderr, 'rack.multithread' => true
    }.freeze
    UNPREFIXED = %w[content-type content-length].freeze

    # The names in headers are in lower case.
    attr_reader :verb, :path, :query, :headers
    attr_accessor :body

    # head is the request's line and its headers.
    def initialize(head)
      @utf8 = head.force_encoding(Encoding::UTF_8).valid_encoding?
      lines = (@utf8 ? head : head.b).split("\r\n")
      @verb, @target = lines.shift.split(' ', 3)
      @path, _, @query = @target.partition('?')
      @headers = parse(lines)
      @env = nil
      recode unless @utf8
    end

    # Whether all of the head is valid UTF-8.
    def utf8? = @utf8

    def env
      @env ||= FIXED.merge(
        variables,
        'REQUEST_METHOD' => verb.dup, 'REQUEST_URI' => @target, 'PATH_INFO' => path.dup, 'QUERY_STRING' => query.dup,
        'REMOTE_ADDR' => headers.fetch('x-forwarded-for', '').rpartition(' ').last,
        'rack.url_scheme' => headers['x-forwarded-proto'] == 'https' ? 'https' : 'http',
        'rack.input' => StringIO.new(body)
      )
    end

    def close
      @env['rack.tempfiles']&.each(&:close!) if @env
    end

    private

    def parse(lines)
      headers = {}
      lines.each do |line|
        name, value = line.split(':', 2)
        name.downcase!(:ascii)
        value.strip!
        earlier = headers[name.freeze]
        headers[name] = earlier ? [earlier, value].join(separator(name)) : value
      end
      headers
    end

    def separator(name) = name == 'cookie' ? '; ' : ', '

    def recode
      @verb, @target, @path, @query = [@verb, @target, @path, @query].map { |bytes| text(bytes) }
      @headers = @headers.to_h { |name, value| [text(name), text(value)] }
    end

    # Bytes that are not UTF-8 stay binary, so that no String method raises on them.
    def text(bytes)
      utf8 = bytes.dup.force_encoding(Encoding::UTF_8)
      utf8.valid_encoding? ? utf8 : bytes
    end

    def variables
      env = {}
      headers.each do |name, value|
        key = (UNPREFIXED.include?(name) ? name : "HTTP_#{name}").tr('a-z-', 'A-Z_').freeze
        env[key] = value unless name.include?('_') && env.key?(key) # A header A_B must not override A-B.
      end
      env
    end
  end
end
