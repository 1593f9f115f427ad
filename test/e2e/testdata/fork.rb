# frozen_string_literal: true

# Says what a fork may have in common with another, and then leaves its own marks.
require 'securerandom'

def leave_marks(mark)
  found = [JSON.instance_variable_get(:@mark), ENV.fetch('MARK', ''), *Dir.children('/tmp')]
  ENV['MARK'] = JSON.instance_variable_set(:@mark, mark)
  File.write('/tmp/mark', mark)
  found.join
end

def handler(context)
  JSON.generate(
    random: [rand, Random.new.rand, (1..20).to_a.shuffle, SecureRandom.hex].map(&:to_s),
    hash: 'text'.hash.to_s,
    marks: leave_marks(context.request.params['mark']),
    variables: ENV.to_h,
    maps: File.read('/proc/self/maps'),
    processes: Dir.children('/proc').grep(/\A\d+\z/).sort
  )
end
