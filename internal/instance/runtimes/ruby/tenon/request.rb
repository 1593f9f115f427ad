# frozen_string_literal: true

require 'rack'

module Fission
  # Rack's request, with the headers by name and the route's variables.
  class Request < Rack::Request
    def headers
      variables('HTTP_').transform_keys { |name| name.split('_').map(&:capitalize).join('-') }
    end

    def path_parameters = variables('HTTP_X_FISSION_PARAMS_').transform_keys(&:downcase)

    def params
      env['fission.request.parameters'] ||= super.merge(path_parameters)
    end

    private

    def variables(prefix)
      env.select { |name, _| name.start_with?(prefix) }.transform_keys { |name| name.delete_prefix(prefix) }
    end
  end
end
