# frozen_string_literal: true

module Tenon
  # Marks what a function prints with the id of its call. Tenon's package output describes the marks.
  module Output
    # With its marks, this much text is within what a pipe takes in one piece, whoever else writes to it.
    PIECE = 3800

    # The threads that work for one call. A new thread joins the group of the one that starts it.
    class Group < ThreadGroup
      def initialize(id)
        super()
        @id = id
        @unfinished = nil
      end

      # Yields the marked pieces of a text that is for a stream.
      def mark(text, stream)
        return if text.empty?

        0.step(text.bytesize - 1, PIECE) { |at| yield "\x1etenon:#{@id}\x1f#{text.byteslice(at, PIECE)}\x1etenon:\x1f" }
        text.end_with?("\n") ? @unfinished&.delete(stream) : (@unfinished ||= {})[stream] = true
      end

      def end_lines
        streams = @unfinished or return
        @unfinished = nil
        streams.each_key { |stream| stream.syswrite("\x1etenon:#{@id}\x1d") }
      rescue IOError, SystemCallError # The function has closed the stream.
        nil
      end
    end

    # Extends a standard stream. puts, print, p and Logger all call write.
    module Marking
      def write(*parts)
        group = Thread.current.group
        return super unless group.is_a?(Group)

        text = parts.map { |part| part.to_s.b }.join
        group.mark(text, self) { |piece| super(piece) }
        text.bytesize
      end
    end

    class << self
      # Ruby writes warnings and the errors of threads straight to its first $stderr, but calls write on any other.
      def mark_streams
        streams = [$stdout, $stderr, IO.new($stderr.fileno, 'w', autoclose: false)]
        streams.each { |stream| stream.extend(Marking).sync = true }
        $stderr = streams.last
      end

      # Makes this thread work for a call, or with nil for none.
      def enter(id) = (id ? Group.new(id) : ThreadGroup::Default).add(Thread.current)

      # Ends the lines that this thread's call has left without an end.
      def end_lines
        group = Thread.current.group
        group.end_lines if group.is_a?(Group)
      end
    end
  end
end
