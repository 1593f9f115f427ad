# frozen_string_literal: true

module Rack
  # Queries and escapes.
  module Utils
    MAX_DEPTH = 100
    MAX_FIELDS = 10_000
    HTML = { '&' => '&amp;', '<' => '&lt;', '>' => '&gt;', '"' => '&quot;', "'" => '&#x27;' }.freeze

    module_function

    def escape(text) = URI.encode_www_form_component(text)
    def escape_html(text) = text.to_s.gsub(/[&<>"']/, HTML)
    def build_query(params) = URI.encode_www_form(params)

    def unescape(text)
      text.b.tr('+', ' ').gsub(/%\h\h/) { |escape| escape[1, 2].hex.chr }.force_encoding(Encoding::UTF_8)
    end

    def parse_query(query)
      pairs(query).group_by(&:first).transform_values { |all| all.size == 1 ? all[0][1] : all.map(&:last) }
    end

    def parse_nested_query(query) = nest(pairs(query))

    def pairs(query)
      query.to_s.b.split('&', MAX_FIELDS + 1).first(MAX_FIELDS).reject(&:empty?).map do |pair|
        pair.split('=', 2).map { |part| unescape(part) }.values_at(0, 1)
      end
    end

    # Arranges values by names such as a[b][]. Of two that conflict, the later wins.
    def nest(pairs)
      pairs.each_with_object({}) do |(name, value), params|
        first, rest = name.scrub.match(/\A([^\[]+)((?:\[[^\[\]]*\]){0,#{MAX_DEPTH}})\z/o)&.captures || [name, '']
        params[first] = place(params[first], rest.scan(/\[(.*?)\]/m).flatten, value) unless name.empty?
      end
    end

    # Returns node with the value put at keys, where "" is the end of a list.
    def place(node, keys, value)
      key, *rest = keys
      return value if key.nil?
      return append(node.is_a?(Array) ? node : [], rest, value) if key.empty?

      (node.is_a?(Hash) ? node : {}).tap { |hash| hash[key] = place(hash[key], rest, value) }
    end

    # In a[][x]=1&a[][y]=2&a[][x]=3, a key that comes again starts the next element.
    def append(list, keys, value)
      taken = keys.reduce(list.last) { |node, key| node[key] if node.is_a?(Hash) }
      list << place(list.last.is_a?(Hash) && !taken ? list.pop : nil, keys, value)
    end
  end
end
