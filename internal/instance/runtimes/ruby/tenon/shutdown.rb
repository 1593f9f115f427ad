# frozen_string_literal: true

module Tenon
  # What happens at SIGTERM, which Tenon sends when the instance's calls are over.
  module Shutdown
    # Raised in the main thread.
    class Requested < StandardError; end

    # Tenon kills the instance after 5 s. The end of that time is left for at_exit.
    SETTLE_SECONDS = 4
    CONNECTION_THREAD = 'tenon connection'
    # The second of these threads is the standard library's, and never ends.
    IGNORED_THREADS = [CONNECTION_THREAD, 'Timeout'].freeze

    class << self
      # Runs the block until SIGTERM. Then it calls the function's own trap, and waits for its threads.
      def guard
        own = trap('TERM') do |number|
          own.call(number) if own.respond_to?(:call)
          raise Requested
        end
        yield
      rescue Requested
        deadline = now + SETTLE_SECONDS
        sleep 0.01 while threads_run? && now < deadline
      end

      private

      def threads_run? = Thread.list.any? { |thread| thread != Thread.main && !IGNORED_THREADS.include?(thread.name) }
      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
