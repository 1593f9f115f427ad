# frozen_string_literal: true

require 'json'
require 'socket'

module Tenon
  # Makes this process a parent, which forks instances for Tenon's launcher. The launcher's parent_linux.go describes
  # the protocol. Every way into a sandbox is decided there: this module only makes the system calls that it is sent.
  module Parent
    REQUESTS_FD = 3
    MAX_REQUEST = 1 << 15
    MAX_CONTROL = 256
    CALL_WORDS = 7

    # Forks the go-between in the usual way.
    class Forker
      def go_between = Process.fork
      def instance = Process.fork
    end

    # From Ruby 3.3 on, a fork starts a timer thread at once, and a process with threads cannot enter a sandbox. So the
    # C library forks the go-between, and Ruby is told only afterwards.
    class BareForker
      def initialize
        require 'fiddle'
        @fork = function('fork', Fiddle::TYPE_INT)
        @forget_threads = function('rb_thread_atfork', Fiddle::TYPE_VOID)
      end

      def go_between = @fork.call.nonzero?

      def instance
        @forget_threads.call
        Process.fork
      end

      private

      def function(name, result) = Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], [], result, need_gvl: true)
    end

    class << self
      # Returns in each fork, inside its sandbox. The parent exits here when the launcher lets it go.
      def fork_instances
        forker = (RUBY_VERSION.split('.').map(&:to_i) <=> [3, 3]).negative? ? Forker.new : BareForker.new
        requests = UNIXSocket.for_fd(REQUESTS_FD)
        requests.autoclose = false
        usual = trap('CHLD', 'IGNORE') # No go-between stays as a zombie.
        requests.write('{}')
        request, files = await_fork(requests, forker)
        trap('CHLD', usual)
        go_between(request, files, forker)
      end

      private

      # Returns only in a go-between.
      def await_fork(requests, forker)
        loop do
          request, _, _, rights = requests.recvmsg(MAX_REQUEST, 0, MAX_CONTROL, scm_rights: true)
          exit!(0) if request.nil? || request.empty?
          return [request, rights.unix_rights] unless forker.go_between

          rights.unix_rights.each(&:close)
        end
      end

      # Enters the sandbox and forks again, since only a child is in its pid namespace. Returns there.
      def go_between(request, files, forker)
        stream, *passed = files
        reply = make_calls(JSON.parse(request), passed.map(&:fileno)) || { pid: forker.instance }
        return report(stream, reply) unless reply == { pid: nil }

        Process.setpgid(0, 0)
        files.each(&:close)
      end

      def report(stream, reply)
        stream.syswrite(JSON.generate(reply))
        stream.sysread(1)
      ensure
        exit!(0)
      end

      # Returns the reply for the first call that fails.
      def make_calls(calls, passed)
        kept = []
        calls.each_with_index do |call, index|
          words = call.map { |argument| word(argument, passed, kept) }
          syscall(*words.fill(0, words.size...CALL_WORDS))
        rescue SystemCallError => e
          return { call: index, errno: e.errno }
        end
        nil
      end

      def word(argument, passed, kept)
        case argument
        when Integer then argument
        when Hash then passed[argument['passed']]
        when String then address_of("#{argument}\0", kept)
        else address_of(argument.map { |part| word(part, passed, kept) }.pack('Q*'), kept)
        end
      end

      def address_of(memory, kept)
        kept << memory
        [memory].pack('P').unpack1('Q')
      end
    end
  end
end
