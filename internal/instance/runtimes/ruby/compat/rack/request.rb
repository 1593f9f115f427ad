# frozen_string_literal: true

require_relative 'utils'

# See rack.rb.
module Rack
  autoload :Multipart, File.expand_path('multipart', __dir__)

  # Reads a Rack environment.
  class Request
    attr_reader :env

    def initialize(env)
      @env = env
    end

    {
      request_method: 'REQUEST_METHOD', script_name: 'SCRIPT_NAME', path_info: 'PATH_INFO', path: 'PATH_INFO',
      query_string: 'QUERY_STRING', fullpath: 'REQUEST_URI', content_type: 'CONTENT_TYPE', ip: 'REMOTE_ADDR',
      content_length: 'CONTENT_LENGTH', user_agent: 'HTTP_USER_AGENT', referer: 'HTTP_REFERER',
      referrer: 'HTTP_REFERER', body: 'rack.input', logger: 'rack.logger'
    }.each { |name, key| define_method(name) { env[key] } }

    %w[GET HEAD POST PUT PATCH DELETE OPTIONS].each do |verb|
      define_method("#{verb.downcase}?") { request_method == verb }
    end

    def get_header(name) = env[name]
    def fetch_header(name, &block) = env.fetch(name, &block)
    def has_header?(name) = env.key?(name)
    def each_header(&block) = env.each(&block)

    def scheme = env.fetch('HTTP_X_FORWARDED_PROTO', 'http')[/\w*/]
    def ssl? = scheme == 'https'
    def host_with_port = (env['HTTP_X_FORWARDED_HOST'] || env['HTTP_HOST']).to_s[/[^,]*/]
    def host = host_with_port.sub(/:\d+\z/, '')
    def port = (host_with_port[/:(\d+)\z/, 1] || (ssl? ? 443 : 80)).to_i
    def base_url = "#{scheme}://#{host_with_port}"
    def url = base_url + fullpath
    def xhr? = env['HTTP_X_REQUESTED_WITH'] == 'XMLHttpRequest'

    def media_type = content_type&.[](/[^;,\s]+/)&.downcase
    def content_charset = content_type&.[](/;\s*charset="?([^";\s]+)/i, 1)

    def form_data?
      media_type ? %w[application/x-www-form-urlencoded multipart/form-data].include?(media_type) : post?
    end

    def GET = @query ||= Utils.parse_nested_query(query_string)
    def POST = @form ||= form_data? ? read_form : {}
    def params = self.GET.merge(self.POST)
    def [](name) = params[name.to_s]

    def cookies
      @cookies ||= env['HTTP_COOKIE'].to_s.split(/;\s*/).each_with_object({}) do |pair, cookies|
        name, _, value = pair.partition('=')
        cookies[name] ||= Utils.unescape(value)
      end
    end

    private

    def read_form
      media_type == 'multipart/form-data' ? Multipart.parse_multipart(env) : Utils.parse_nested_query(body.string)
    end
  end
end
