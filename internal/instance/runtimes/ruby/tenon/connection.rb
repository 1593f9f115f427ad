# frozen_string_literal: true

require_relative 'failure'

module Tenon
  # HTTP/1.1 on one socket. The peer is always Tenon, so requests are well formed.
  class Connection
    # Tenon has closed the connection.
    class HungUp < StandardError; end

    FIXED = {
      'SCRIPT_NAME' => '', 'SERVER_NAME' => 'localhost', 'SERVER_PORT' => '8888', 'SERVER_PROTOCOL' => 'HTTP/1.1',
      'rack.errors' => $stderr, 'rack.multithread' => true
    }.freeze

    def initialize(socket, function)
      @socket = socket.binmode
      @function = function
    end

    # Answers calls until the connection can carry no more.
    def serve
      answer(receive) while true # rubocop:disable Style/InfiniteLoop -- loop would hide a body's StopIteration
    rescue HungUp
      nil
    rescue Failure::ORDINARY => e # The body has begun, so only closing the connection can signal the error.
      warn Failure.describe(e)
    end

    private

    def answer(env)
      head_only = env['REQUEST_METHOD'] == 'HEAD'
      reply = @function.call(env)
      head_only || !reply.body? ? write(reply.head) : transmit(reply)
    ensure
      reply&.close
      env['rack.tempfiles']&.each(&:close!)
    end

    def transmit(reply)
      return write(reply.head, reply.body) if reply.body.is_a?(String)

      write(reply.head)
      reply.each_part do |part|
        part = part.to_s
        write("#{part.bytesize.to_s(16)}\r\n", part, "\r\n") unless part.empty?
      end
      write("0\r\n\r\n")
    end

    # Returns the next call as a Rack environment.
    def receive
      method, target = read_line.split(/ /, 3)
      path, _, query = target.partition('?')
      headers = read_headers
      FIXED.merge(
        variables(headers),
        'REQUEST_METHOD' => text(method), 'REQUEST_URI' => text(target), 'PATH_INFO' => text(path),
        'QUERY_STRING' => text(query), 'REMOTE_ADDR' => headers.fetch('x-forwarded-for', '')[/[^ ]*\z/],
        'rack.url_scheme' => headers['x-forwarded-proto'] == 'https' ? 'https' : 'http',
        'rack.input' => StringIO.new(read_body(headers)), 'tenon.headers' => headers
      )
    end

    def read_headers
      headers = {}
      until (line = read_line).empty?
        name, _, value = line.partition(':')
        name = text(name.downcase)
        headers[name] = text([headers[name]&.b, value.strip].compact.join(name == 'cookie' ? '; ' : ', '))
      end
      headers
    end

    def variables(headers)
      headers.each_with_object({}) do |(name, value), env|
        key = name.upcase.tr('-', '_')
        key = "HTTP_#{key}" unless %w[content-type content-length].include?(name)
        env[key] = value unless name.include?('_') && env.key?(key) # A header A_B must not override A-B.
      end
    end

    def read_body(headers)
      return read(headers['content-length'].to_i) unless headers.key?('transfer-encoding')

      body = ''.b
      while (size = read_line.hex).positive?
        body << read(size)
        read_line
      end
      read_headers # Trailers.
      body
    end

    # Bytes that are not UTF-8 stay binary, so that no String method raises on them.
    def text(bytes)
      utf8 = bytes.dup.force_encoding(Encoding::UTF_8)
      utf8.valid_encoding? ? utf8 : bytes
    end

    def read_line = transfer { @socket.gets("\r\n")&.delete_suffix!("\r\n") }
    def read(size) = transfer { @socket.read(size).then { |data| data if data&.bytesize == size } }
    def write(*parts) = transfer { @socket.write(*parts) }

    def transfer
      yield or raise HungUp
    rescue SystemCallError
      raise HungUp
    end
  end
end
