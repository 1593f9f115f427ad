<?php

declare(strict_types=1);

namespace Tenon;

/** A request as it arrived. The peer is always Tenon, so it is well formed. */
final class Call
{
    public readonly string $path;
    public readonly string $query;

    /** @param array<string, list<string>> $headers */
    public function __construct(
        public readonly string $method,
        public readonly string $target,
        public readonly array $headers,
        public readonly string $body,
    ) {
        [$this->path, $this->query] = explode('?', $target, 2) + [1 => ''];
    }

    /** @return array<string, string> the headers by their names in lower case */
    public function headerLines(): array
    {
        $lines = [];
        foreach (array_change_key_case($this->headers) as $name => $values) {
            $lines[$name] = implode($name === 'cookie' ? '; ' : ', ', $values);
        }
        return $lines;
    }

    /** @return array<string, mixed> what the console's form knows as `event` */
    public function event(): array
    {
        $headers = $this->headerLines();
        $query = $params = [];
        foreach (preg_split('/&/', $this->query, flags: PREG_SPLIT_NO_EMPTY) as $pair) {
            [$name, $value] = array_map('urldecode', explode('=', $pair, 2) + [1 => '']);
            $query[$name][] = $value;
        }
        foreach ($headers as $name => $value) {
            if (preg_match('/^x-fission-params-(.+)/', (string) $name, $match)) {
                $params[$match[1]] = $value;
            }
        }
        return [
            'method' => $this->method,
            'path' => rawurldecode($this->path),
            'url' => $headers['x-fission-full-url'] ?? '',
            'query' => array_map(static fn (array $values): string => $values[0], $query),
            'query_all' => $query,
            'params' => $params,
            'headers' => $headers,
            'body' => $this->body,
        ];
    }
}
