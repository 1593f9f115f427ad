# frozen_string_literal: true

module Tenon
  # Makes the gems in a package loadable. It does without Bundler, which is slow to
  # start, and refuses a bundle that another version of Ruby installed.
  module Dependencies
    # The parts of Rack that Fission's functions use, for a package that brings no Rack.
    COMPAT = File.expand_path('../compat', __dir__)

    class << self
      # root is the working directory.
      def activate(root)
        paths = homes.flat_map { |home| installed(home) } + local
        $LOAD_PATH.unshift(*paths.map { |path| File.expand_path(path) }, COMPAT)
        $LOAD_PATH.push(root, File.join(root, 'lib'))
        prepare_bundler(root) if File.file?('Gemfile.lock')
      end

      private

      def homes
        own = "vendor/bundle/ruby/#{RbConfig::CONFIG['ruby_version']}"
        File.directory?(own) ? [own] : Dir['vendor/bundle/ruby/*']
      end

      def installed(home)
        gems = Dir["#{home}/gems/*"].flat_map do |gem|
          require_paths("#{home}/specifications/#{File.basename(gem)}.gemspec").map { |path| "#{gem}/#{path}" }
        end
        Dir["#{home}/extensions/*/*/*"] + gems + Dir["#{home}/bundler/gems/*/{,*/}lib"]
      end

      # RubyGems repeats them in a comment, so that the specification need not be run.
      def require_paths(specification)
        stub = File.file?(specification) && File.read(specification, 4096)[/^# stub: \S+ \S+ \S+ ([^\r\n]+)/, 1]
        stub ? stub.split("\0") : ['lib']
      end

      # The gems that the Gemfile names by path.
      def local
        return [] unless File.file?('Gemfile.lock')

        File.read('Gemfile.lock').scrub.scan(/^PATH\r?\n  remote: ([^\r\n]+)/).map { |(path)| "#{path}/lib" }
      end

      # For code that calls Bundler itself. It would refuse other versions of the gems that this runtime uses.
      def prepare_bundler(root)
        ENV['BUNDLE_GEMFILE'] ||= File.join(root, 'Gemfile')
        ENV['BUNDLE_PATH'] ||= File.join(root, 'vendor/bundle')
        Gem.loaded_specs.clear
      end
    end
  end
end
