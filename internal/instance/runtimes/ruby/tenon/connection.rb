# frozen_string_literal: true

require 'io/nonblock'
require_relative 'call'
require_relative 'failure'
require_relative 'output'

module Tenon
  # HTTP/1.1 on one socket. The peer is always Tenon, so requests are well formed.
  class Connection
    # Tenon has closed the connection.
    class HungUp < StandardError; end

    END_OF_HEAD = "\r\n\r\n".b.freeze
    # A longer body is sent apart from its head, so that it is not copied.
    MAX_JOINED = 1 << 16
    # With this much room in the kernel, a long body needs fewer waits for Tenon to read.
    SEND_BUFFER = 1 << 20

    def initialize(socket, function)
      @socket = socket.binmode
      @socket.nonblock = false # Or each wait for a call would be three system calls.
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

    def answer(call)
      Output.enter(call.headers['x-fission-request-id'])
      head_only = call.verb == 'HEAD'
      reply = @function.call(call)
      head_only || !reply.body? ? write_short(reply.head) : transmit(reply)
    ensure
      reply&.close
      call.close
      Output.end_lines
    end

    def transmit(reply)
      body = reply.body
      return stream(reply) unless body.is_a?(String)
      return write_short(reply.head << body.b) if body.bytesize <= MAX_JOINED

      @socket.setsockopt(Socket::SOL_SOCKET, Socket::SO_SNDBUF, SEND_BUFFER)
      write(reply.head, body)
    end

    def stream(reply)
      write(reply.head)
      reply.each_part do |part|
        part = part.to_s
        write("#{part.bytesize.to_s(16)}\r\n", part, "\r\n") unless part.empty?
      end
      write("0\r\n\r\n")
    end

    def receive
      call = Call.new(read_until(END_OF_HEAD))
      headers = call.headers
      call.body = headers.key?('transfer-encoding') ? read_chunks : read(headers['content-length'].to_i)
      call
    end

    def read_chunks
      body = ''.b
      while (size = read_until("\r\n").hex).positive?
        body << read(size)
        read_until("\r\n")
      end
      nil until read_until("\r\n").empty? # Trailers.
      body
    end

    # Unlike write, write_nonblock keeps the interpreter's lock, which is slow to pass between threads.
    def write_short(bytes)
      sent = transfer { @socket.write_nonblock(bytes, exception: false) }
      return write(bytes) if sent == :wait_writable

      write(bytes.byteslice(sent..)) if sent < bytes.bytesize
    end

    def read(size)
      return ''.b if size.zero?

      transfer { @socket.read(size).then { |data| data if data&.bytesize == size } }
    end

    def read_until(ending) = transfer { @socket.gets(ending)&.delete_suffix!(ending) }
    def write(*parts) = transfer { @socket.write(*parts) }

    def transfer
      yield or raise HungUp
    rescue SystemCallError
      raise HungUp
    end
  end
end
