<?php

declare(strict_types=1);

namespace Tenon\Http;

use Psr\Http\Message\UriInterface;

/** The address of a call. */
final class Uri implements UriInterface
{
    use Immutable;

    private string $scheme = 'http';
    private string $user = '';
    private string $host;
    private ?int $port;
    private string $fragment = '';

    public function __construct(string $authority, private string $path, private string $query)
    {
        $parts = parse_url("//$authority");
        [$this->host, $this->port] = [$parts['host'] ?? '', $parts['port'] ?? null];
    }

    public function __toString(): string
    {
        $authority = $this->getAuthority();
        return ($this->scheme === '' ? '' : "$this->scheme:")
            . ($authority === '' ? '' : "//$authority")
            . ($authority === '' || $this->path === '' || $this->path[0] === '/' ? '' : '/') . $this->path
            . ($this->query === '' ? '' : "?$this->query")
            . ($this->fragment === '' ? '' : "#$this->fragment");
    }

    public function getAuthority(): string
    {
        return ($this->user === '' ? '' : "$this->user@") . rtrim("$this->host:{$this->getPort()}", ':');
    }

    public function getUserInfo(): string
    {
        return $this->user;
    }

    public function withUserInfo(mixed $user, mixed $password = null): static
    {
        return $this->with('user', $password === null || $user === '' ? $user : "$user:$password");
    }

    public function getPort(): ?int
    {
        return $this->port === (['http' => 80, 'https' => 443][$this->scheme] ?? null) ? null : $this->port;
    }

    public function withPort(mixed $port): static
    {
        return $this->with('port', $port);
    }

    public function getScheme(): string
    {
        return $this->scheme;
    }

    public function withScheme(mixed $scheme): static
    {
        return $this->with('scheme', $scheme);
    }

    public function getHost(): string
    {
        return $this->host;
    }

    public function withHost(mixed $host): static
    {
        return $this->with('host', $host);
    }

    public function getPath(): string
    {
        return $this->path;
    }

    public function withPath(mixed $path): static
    {
        return $this->with('path', $path);
    }

    public function getQuery(): string
    {
        return $this->query;
    }

    public function withQuery(mixed $query): static
    {
        return $this->with('query', $query);
    }

    public function getFragment(): string
    {
        return $this->fragment;
    }

    public function withFragment(mixed $fragment): static
    {
        return $this->with('fragment', $fragment);
    }
}
