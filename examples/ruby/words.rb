# frozen_string_literal: true

# Counts the words of whatever is posted. ?top=3 keeps the three most frequent.
def handler(event, _context)
  top = Integer(event.query.fetch('top', '10'), 10, exception: false)
  return { status: 400, body: "top must be a positive number.\n" } unless top&.positive?

  counts = event.body.downcase.scan(/[[:word:]]+/).tally
  { words: counts.min_by([top, counts.size].min) { |word, count| [-count, word] }.to_h }
end
