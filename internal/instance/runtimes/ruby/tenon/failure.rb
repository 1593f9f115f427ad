# frozen_string_literal: true

module Tenon
  # An error that is reported by its message alone, without a backtrace.
  class Failure < StandardError
    # The errors that fail a load or a call but leave the process usable. Some libraries raise a bare Exception.
    ORDINARY = Module.new do
      def self.===(error) = [SystemExit, SignalException, NoMemoryError].none? { |kind| error.is_a?(kind) }
    end
    MAX_LISTED = 30
    MAX_FRAMES = 50
    RUNTIME = "#{File.dirname(__dir__)}/".freeze

    def self.listing(message, found)
      shown = found.min_by(MAX_LISTED) { |name| [name.count('/'), name] }
      more = " and #{found.size - shown.size} more" if found.size > shown.size
      new("#{message}: #{shown.empty? ? 'nothing' : shown.join(', ')}#{more}")
    end

    # Returns this failure with its place in the code, which is a file and perhaps a line.
    def at(*place) = place.first ? self.class.new("#{message}\n  at #{place.join(':')}") : self

    # Returns any error's message, with only the function's own frames.
    def self.describe(error)
      frames = Array(error.backtrace).reject { |frame| frame.start_with?(RUNTIME, '<internal:') }
      lines = ["#{error.class}: #{error.message}", *frames.first(MAX_FRAMES).map { |frame| "  at #{frame}" }]
      (error.is_a?(self) ? [error.message] : lines).map(&:b).join("\n").force_encoding(Encoding::UTF_8).scrub
    end
  end
end
