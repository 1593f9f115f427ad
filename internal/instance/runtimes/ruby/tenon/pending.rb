# frozen_string_literal: true

require_relative 'failure'
require_relative 'output'

module Tenon
  # Runs the work that Tenon.wait_until is given, and tells Tenon whether there is any.
  class Pending
    # Older versions of macOS have no such flag.
    NO_SIGNAL = defined?(Socket::MSG_NOSIGNAL) ? Socket::MSG_NOSIGNAL : 0

    LOADED = "{}\n"
    SOME = %({"pending":true}\n)
    NONE = %({"pending":false}\n)

    def initialize(control)
      @control = control
      @count = 0
      # The one token in the queue is a lock. Unlike a Mutex, it can be taken in a trap.
      @token = Queue.new << true
    end

    # Answers the load. Work that began during the load is reported only now.
    def report_loaded
      exclusively do
        @process = Process.pid
        tell(@count.zero? ? LOADED : LOADED + SOME)
      end
    end

    # Keeps the instance running until a thread, or a block on a new thread, has ended. Returns that thread.
    def wait_until(thread, &work)
      raise ArgumentError, 'wait_until takes a block or a Thread' unless thread ? thread.is_a?(Thread) && !work : work

      watcher = start(work || -> { join(thread) })
      thread || watcher
    end

    private

    def start(work)
      add
      # A thread that is killed before it has begun would never count itself as done.
      begun = Queue.new
      Thread.new { perform(work, begun) }.tap { begun.pop }
    rescue ThreadError # At the limit of threads.
      done
      raise
    end

    def perform(work, begun)
      begun.close
      work.call
    rescue Failure::ORDINARY => e
      warn "The work given to wait_until failed: #{Failure.describe(e)}"
    ensure
      Output.end_lines
      done
    end

    def join(thread)
      thread.join
    rescue Failure::ORDINARY
      raise unless thread.report_on_exception
    end

    def add = exclusively { tell(SOME) if (@count += 1) == 1 }
    def done = exclusively { tell(NONE) if (@count -= 1).zero? }

    def exclusively
      Thread.handle_interrupt(Object => :never) do
        @token.pop
        yield
      ensure
        @token << true
      end
    end

    # A process that the function forks has only a copy of the count.
    def tell(line)
      @control.send(line, NO_SIGNAL) if @process == Process.pid
    rescue SystemCallError, IOError
      nil
    end
  end
end
