# frozen_string_literal: true

require_relative 'failure'

module Tenon
  # Finds the method that an entry point names.
  class Loader
    METHODS = %w[handler main].freeze

    attr_reader :root

    # path is a file or a directory.
    def initialize(path)
      @single = File.basename(path) unless File.directory?(path)
      @root = File.realpath(@single ? File.dirname(path) : path)
    end

    # The entry point is `method`, `file.method`, `file.rb::method`, `file.rb` or empty.
    # Code that is a single file matches any file name.
    def find(entrypoint)
      file, name = split(entrypoint)
      # `main` is the console's default, so it stands for whatever the code has.
      names = { '' => METHODS, 'main' => METHODS.reverse }.fetch(name, [name])
      stages(file, name).each do |sources|
        sources.each { |source| require File.join(root, source) }
        found = names.filter_map { |candidate| top_level(candidate) }.first
        return found if found
      end
      raise missing(names).at(only_file(file, name))
    end

    private

    def split(entrypoint)
      return [entrypoint, ''] if entrypoint.end_with?('.rb')

      entrypoint.rpartition(entrypoint.include?('::') ? '::' : '.').values_at(0, 2)
    end

    # Returns groups of files, which are loaded in order until the method is defined.
    def stages(file, name)
      return [[@single]] if @single
      return [[source_for(file)]] unless file.empty?

      sources = files.grep(/\.rb\z/) - ['gems.rb'] # gems.rb is another name for a Gemfile.
      name.empty? ? [sources & ['main.rb'], sources] : [sources]
    end

    # Returns the file that was to define the method, unless that could have been any of several.
    def only_file(file, name)
      sources = stages(file, name).reject(&:empty?).first
      File.join(root, sources.first) if sources&.one?
    end

    def source_for(file)
      candidates = ["#{file.delete_suffix('.rb')}.rb", "#{file.tr('.', '/')}.rb"]
      candidates.find { |candidate| File.file?(File.join(root, candidate)) } or raise Failure.listing(
        "the entry point's file #{file.inspect} is not in the archive; write it as method or file.method. " \
        'The files found are', files
      )
    end

    def files
      Dir.glob('**/*', base: root).grep_v(%r{\Avendor/}).select { |name| File.file?(File.join(root, name)) }
    end

    def top_level(name)
      main = TOPLEVEL_BINDING.receiver
      found = Kernel.instance_method(:method).bind_call(main, name) if main.respond_to?(name, true)
      found unless found.nil? || [Kernel, BasicObject].include?(found.owner)
    end

    def missing(names)
      defined = (Object.private_instance_methods(false) + Object.instance_methods(false)).select do |name|
        Object.instance_method(name).source_location&.first&.start_with?("#{root}/")
      end
      wanted = names.map(&:inspect).join(' or ')
      problem = Failure.listing("the code has no method #{wanted} outside a class; it defines", defined.map(&:to_s))
      @single ? problem : Failure.listing("#{problem.message}. The files found are", files)
    end
  end
end
