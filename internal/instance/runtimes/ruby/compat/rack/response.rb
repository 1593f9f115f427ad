# frozen_string_literal: true

require_relative 'utils'

module Rack
  # Builds a status, headers and a body.
  class Response
    attr_accessor :status, :body
    attr_reader :headers
    alias header headers

    def self.[](status, headers, body) = new(body, status, headers)

    def initialize(body = nil, status = 200, headers = {})
      @status = status.to_i
      @headers = headers.to_h.dup
      @body = body.respond_to?(:to_str) ? [body.to_str] : body || []
      yield self if block_given?
    end

    def write(text)
      @body = @body.to_enum.to_a unless @written
      @written = true
      @body << text.to_s
    end

    def finish
      yield self if block_given?
      [status, headers, body]
    end
    alias to_a finish

    def get_header(name) = headers[spelling(name)]
    def has_header?(name) = headers.key?(spelling(name))
    def delete_header(name) = headers.delete(spelling(name))
    def add_header(name, value) = set_header(name, [*get_header(name), value])

    def set_header(name, value)
      headers[spelling(name)] = value
    end
    alias [] get_header
    alias []= set_header

    { content_type: 'Content-Type', location: 'Location', cache_control: 'Cache-Control', etag: 'ETag' }
      .each do |method, name|
        define_method(method) { get_header(name) }
        define_method("#{method}=") { |value| set_header(name, value) }
      end

    def redirect(target, status = 302)
      self.status = status
      self.location = target
    end

    def set_cookie(name, value)
      options = value.is_a?(Hash) ? value : { value: value }
      add_header('Set-Cookie', ["#{Utils.escape(name)}=#{Utils.escape(options[:value])}", *flags(options)].join('; '))
    end

    def delete_cookie(name, options = {}) = set_cookie(name, options.merge(value: '', max_age: 0, expires: Time.at(0)))

    private

    def spelling(name) = headers.each_key.find { |key| key.to_s.casecmp?(name) } || name

    def flags(options)
      settings = { 'domain' => options[:domain], 'path' => options[:path], 'max-age' => options[:max_age],
                   'expires' => options[:expires]&.httpdate, 'secure' => options[:secure],
                   'HttpOnly' => options[:httponly] || options[:http_only],
                   'SameSite' => options[:same_site]&.to_s&.capitalize }
      settings.filter_map { |name, value| value == true ? name : value && "#{name}=#{value}" }
    end
  end
end
