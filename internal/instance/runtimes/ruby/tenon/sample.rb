# frozen_string_literal: true

# The function with which a parent rehearses.
def tenon_sample(event, context)
  print ''
  { message: "#{event['method']} for #{event.query.fetch('name', context.function_name)}" }
end
