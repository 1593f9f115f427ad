# frozen_string_literal: true

require_relative 'connection'
require_relative 'dependencies'
require_relative 'function'
require_relative 'loader'

module Tenon
  # Speaks Tenon's protocol on the two descriptors.
  module Main
    LISTENER_FD = 3
    CONTROL_FD = 4
    MAX_ERROR = 8000

    class << self
      def run
        $stdout.sync = $stderr.sync = true
        listener = UNIXServer.for_fd(LISTENER_FD)
        control = UNIXSocket.for_fd(CONTROL_FD)
        listener.close_on_exec = control.close_on_exec = true
        control.write("{}\n")
        function = attempt(control) { load_function(JSON.parse(control.gets || exit)) }
        control.close
        loop { serve(listener.accept, function) }
      end

      private

      def attempt(control)
        yield.tap { control.write("{}\n") }
      rescue Failure::ORDINARY => e
        control.write("#{JSON.generate(error: Failure.describe(e)[0, MAX_ERROR])}\n")
        exit!(1)
      end

      def load_function(request)
        ENV.update(request['env'] || {})
        loader = Loader.new(request['path'])
        Dir.chdir(loader.root)
        secure_tmpdir
        Dependencies.activate(loader.root)
        require_relative 'context' # Only now is it known whose Rack it builds on.
        Function.new(loader.find(request['entrypoint']))
      end

      # Tempfile refuses a directory that all may write to unless it is sticky, which a pod's /tmp is not.
      def secure_tmpdir
        dir = ENV.fetch('TMPDIR', '/tmp')
        return unless File.world_writable?(dir) && !File.sticky?(dir)

        own = File.join(dir, 'ruby')
        Dir.mkdir(own, 0o700) unless File.directory?(own)
        ENV['TMPDIR'] = own
      end

      def serve(socket, function)
        Thread.new { converse(socket, function) }
      rescue ThreadError => e # At the limit of threads.
        warn e.message
        socket.close
      end

      # In a thread, either of these would end only the thread.
      def converse(socket, function)
        Connection.new(socket, function).serve
      rescue SystemExit => e
        exit!(e.status)
      rescue NoMemoryError => e
        warn e.message
        exit!(1)
      ensure
        socket.close
      end
    end
  end
end
