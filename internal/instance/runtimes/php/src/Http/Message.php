<?php

declare(strict_types=1);

namespace Tenon\Http;

use Psr\Http\Message\StreamInterface;

/**
 * What a request and a response share. Here and in the classes beside it, parameters
 * are `mixed` so that they fit every version of PSR-7 that a package may bring.
 */
trait Message
{
    use Immutable;

    private string $protocol = '1.1';
    /** @var ?array<string, array{string, list<string>}> null until headers() has made them */
    private ?array $headers = null;
    private StreamInterface $body;

    /** @return array<string, array{string, list<string>}> each header's name and values, by the name in lower case */
    abstract private function headers(): array;

    public function getProtocolVersion(): string
    {
        return $this->protocol;
    }

    public function withProtocolVersion(mixed $version): static
    {
        return $this->with('protocol', $version);
    }

    /** @return array<string, list<string>> */
    public function getHeaders(): array
    {
        return array_column($this->headers(), 1, 0);
    }

    public function hasHeader(mixed $name): bool
    {
        return isset($this->headers()[strtolower($name)]);
    }

    /** @return list<string> */
    public function getHeader(mixed $name): array
    {
        return $this->headers()[strtolower($name)][1] ?? [];
    }

    public function getHeaderLine(mixed $name): string
    {
        return implode(', ', $this->getHeader($name));
    }

    public function withHeader(mixed $name, mixed $value): static
    {
        $values = array_map('strval', is_array($value) ? array_values($value) : [$value]);
        return $this->with('headers', array_replace($this->headers(), [strtolower($name) => [$name, $values]]));
    }

    public function withAddedHeader(mixed $name, mixed $value): static
    {
        return $this->withHeader($name, [...$this->getHeader($name), ...(is_array($value) ? $value : [$value])]);
    }

    public function withoutHeader(mixed $name): static
    {
        return $this->with('headers', array_diff_key($this->headers(), [strtolower($name) => true]));
    }

    public function getBody(): StreamInterface
    {
        return $this->body;
    }

    public function withBody(StreamInterface $body): static
    {
        return $this->with('body', $body);
    }
}
