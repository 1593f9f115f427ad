<?php

declare(strict_types=1);

namespace Tenon;

/** A request as it arrived. The peer is always Tenon, so it is well formed. */
final class Call
{
    private const PARAMS_PREFIX = 'x-fission-params-';

    public readonly string $method;
    public readonly string $target;
    public readonly string $path;
    public readonly string $query;
    /** @var array<string, string> by name in lower case, with the values of a repeated name joined */
    public readonly array $headers;
    public string $body = '';

    /** @var list<string> each header's name, as it was sent */
    private readonly array $names;
    /** @var list<string> */
    private readonly array $values;

    /** @param string $head the request line and the headers, without the empty line */
    public function __construct(private readonly string $head)
    {
        [$this->method, $this->target] = explode(' ', $head, 3);
        $parts = explode('?', $this->target, 2);
        $this->path = $parts[0];
        $this->query = $parts[1] ?? '';
        preg_match_all('/\n([^:]*+):[ \t]*+\K(?:[^\r]*[^\r \t])?/', $head, $found);
        [$this->values, $this->names] = $found;
        $headers = array_change_key_case(array_combine($this->names, $this->values));
        $this->headers = \count($headers) === \count($this->names) ? $headers : $this->joinHeaders();
    }

    /** @return array<string, array{string, list<string>}> each header's name and values, by the name in lower case */
    public function headerLists(): array
    {
        $lists = [];
        foreach ($this->names as $i => $name) {
            $key = strtolower($name);
            $lists[$key] ??= [$name, []];
            $lists[$key][1][] = $this->values[$i];
        }
        return $lists;
    }

    /** @return array<string, mixed> what the console's form knows as `event` */
    public function event(): array
    {
        $query = $queryAll = [];
        foreach (explode('&', $this->query) as $pair) {
            if ($pair !== '') {
                $parts = explode('=', $pair, 2);
                $name = urldecode($parts[0]);
                $value = urldecode($parts[1] ?? '');
                $query[$name] ??= $value;
                $queryAll[$name][] = $value;
            }
        }
        return [
            'method' => $this->method,
            'path' => rawurldecode($this->path),
            'url' => $this->headers['x-fission-full-url'] ?? '',
            'query' => $query,
            'query_all' => $queryAll,
            'params' => preg_match('/\n' . self::PARAMS_PREFIX . '/i', $this->head) ? $this->params() : [],
            'headers' => $this->headers,
            'body' => $this->body,
        ];
    }

    /** @return array<string, string> */
    private function joinHeaders(): array
    {
        $headers = [];
        foreach ($this->headerLists() as $key => [, $values]) {
            $headers[$key] = implode($key === 'cookie' ? '; ' : ', ', $values);
        }
        return $headers;
    }

    /** @return array<string, string> the route's variables */
    private function params(): array
    {
        $params = [];
        foreach ($this->headers as $name => $value) {
            if (str_starts_with((string) $name, self::PARAMS_PREFIX) && $name !== self::PARAMS_PREFIX) {
                $params[substr($name, \strlen(self::PARAMS_PREFIX))] = $value;
            }
        }
        return $params;
    }
}
