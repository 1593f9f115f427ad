# frozen_string_literal: true

require 'tempfile'
require_relative 'utils'

module Rack
  # The fields and files of a multipart form. Parts that do not parse are left out.
  module Multipart
    MAX_FILES = 128

    class << self
      def parse_multipart(env)
        boundary = env['CONTENT_TYPE'].to_s[/\bboundary=("[^"]+"|[^;\s]+)/i, 1] or return {}
        parts = "\r\n#{env['rack.input'].string}".b.split("\r\n--#{boundary.delete('"')}".b, Utils::MAX_FIELDS + 2)
        Utils.nest(parts[1..-2].filter_map { |part| field(part, env['rack.tempfiles'] ||= []) })
      end

      private

      def field(part, tempfiles)
        head, content = part.split("\r\n\r\n", 2)
        name = content && parameter(head, 'name') or return
        filename = parameter(head, 'filename') or return [name, content.force_encoding(Encoding::UTF_8)]
        return if filename.empty?

        [name, { filename: filename[%r{[^/\\]*\z}], type: head[/^content-type:\s*([^\r]+)/i, 1], name: name,
                 tempfile: store(content, tempfiles), head: head.lstrip }]
      end

      def parameter(head, name)
        match = head.match(/^content-disposition:[^\r]*?;\s*#{name}=(?:"((?:\\"|[^"])*)"|([^;\s]*))/i) or return
        (match[1] || match[2]).gsub('\"', '"').force_encoding(Encoding::UTF_8).scrub
      end

      def store(content, tempfiles)
        raise ArgumentError, "a form may have #{MAX_FILES} files" if tempfiles.size >= MAX_FILES

        tempfiles << (file = Tempfile.new('upload', binmode: true))
        file.write(content)
        file.tap(&:rewind)
      end
    end
  end
end
