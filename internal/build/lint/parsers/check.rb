# frozen_string_literal: true

# Parses the files in ../tools/files.json, and writes what it finds to ../out/findings.json.

require 'json'

$VERBOSE = nil

# Returns the methods that compiled code defines outside any class.
def methods_in(code)
  code.to_a.last.grep(Array).filter_map { |name, method| method.to_s.scrub if name == :definemethod }
end

def check(file)
  { names: methods_in(RubyVM::InstructionSequence.compile(File.read(file), file)) }
rescue SyntaxError, ArgumentError, EncodingError, SystemStackError => e
  message = e.message.dup.force_encoding(Encoding::UTF_8).scrub
  { error: message.start_with?(file) ? message : "#{file}: #{message}" }
end

findings = JSON.parse(File.read('../tools/files.json')).map { |file| check(file) }
File.write('../out/findings.json', JSON.generate(findings))
